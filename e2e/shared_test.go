package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// A rank is a `run --shared` of an ordinary user, whose command is a shell
// that runs the lines that the test sends.
type rank struct {
	*conversation
	node *clusterNode
}

func (n *clusterNode) sharedRun(t *testing.T, args ...string) *exec.Cmd {
	return n.command(t, nobody, slices.Concat([]string{executable, "run", "--shared", n.source, n.point}, args)...)
}

// startRank returns before the rank has joined.
func (n *clusterNode) startRank(t *testing.T) rank {
	t.Helper()
	return rank{converse(t, n.sharedRun(t, "--", "/bin/sh")), n}
}

// ask returns the one line that a shell command prints.
func (r rank) ask(t *testing.T, line string) string {
	t.Helper()
	_, err := fmt.Fprintf(r.in, "echo $(%s)\n", line)
	noError(t, err)
	if !r.out.Scan() {
		t.Fatalf("the rank ended with status %d", r.status())
	}
	return r.out.Text()
}

// server reads a file through the mount, and returns the pid of its server.
func (r rank) server(t *testing.T) int {
	t.Helper()
	var status daemonStatus
	noError(t, json.Unmarshal([]byte(r.ask(t, fmt.Sprintf("/usr/bin/cmp %s/toy/sentiment/train/acts.npy %[2]s/acts/toy/sentiment/train/acts.npy && %s status --json %[2]s",
		r.node.source, r.node.point, executable))), &status))
	return status.PID
}

func (r rank) end(t *testing.T) {
	t.Helper()
	noError(t, r.in.Close())
	if status := r.status(); status != 0 {
		t.Errorf("a rank ended with status %d", status)
	}
}

// startRanks starts them at the same moment, and checks that they share a server.
func (n *clusterNode) startRanks(t *testing.T, count int) (ranks []rank, server int) {
	t.Helper()
	for range count {
		ranks = append(ranks, n.startRank(t))
	}
	server = ranks[0].server(t)
	for _, r := range ranks[1:] {
		if other := r.server(t); other != server {
			t.Fatalf("the ranks have the servers %d and %d", server, other)
		}
	}
	return ranks, server
}

func (n *clusterNode) mustBeUnmounted(t *testing.T) {
	t.Helper()
	if mountedFor(t, n.pid, n.point) {
		t.Fatal("a mount is left")
	}
}

func TestSharedServerEndsWithItsLastRank(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, nobody, "")
	first := n.startRank(t)
	server := first.server(t)
	ranks, shared := n.startRanks(t, 3)
	outside, err := os.Readlink("/proc/self/ns/user")
	noError(t, err)
	if inside := first.ask(t, "/bin/readlink /proc/self/ns/user"); shared != server || inside != outside {
		t.Errorf("later ranks have the server %d, not %d, or a rank is in %s, not %s", shared, server, inside, outside)
	}

	first.end(t)
	for _, r := range ranks {
		late := n.startRank(t)
		if r.server(t) != server || late.server(t) != server {
			t.Fatal("the server did not outlast the rank that started it")
		}
		r.end(t)
		late.end(t)
	}
	n.mustBeUnmounted(t) // at once: a scheduler would now kill the server
	eventually(t, "the server has ended", func() bool { return hasEnded(server) })
}

// Short commands make ranks arrive while a server is starting or ending.
func TestSharedRanksComeAndGo(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, nobody, "")
	var tasks sync.WaitGroup
	for range 4 {
		tasks.Go(func() {
			for range 8 {
				output, err := n.sharedRun(t, "--", "/bin/cp", filepath.Join(n.point, toyLayer), os.DevNull).CombinedOutput()
				if err != nil || len(output) > 0 {
					t.Errorf("%v: %s", err, output)
				}
			}
		})
	}
	tasks.Wait()
	n.mustBeUnmounted(t)
}

func TestSharedServerOutlastsKilledRanks(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, nobody, "")
	first := n.startRank(t)
	server, second := first.server(t), n.startRank(t)
	second.server(t)

	noError(t, syscall.Kill(-first.Process.Pid, syscall.SIGKILL)) // the whole group, as mpirun does
	noError(t, syscall.Kill(server, syscall.SIGTERM))             // as Slurm does to every process
	first.status()
	if second.server(t) != server {
		t.Error("the server was replaced")
	}
	killAndWait(t, second.Process.Pid)
	eventually(t, "the server has ended", func() bool { return hasEnded(server) })
	n.mustBeUnmounted(t)
}

func TestKilledSharedServerIsCleared(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, nobody, "")
	ranks, server := n.startRanks(t, 2)
	killAndWait(t, server)
	for _, r := range ranks {
		r.end(t)
	}
	n.mustBeUnmounted(t)

	// When every process is killed at once, the next ranks all find a dead mount.
	ranks, server = n.startRanks(t, 1)
	noError(t, syscall.Kill(-ranks[0].Process.Pid, syscall.SIGSTOP))
	killAndWait(t, server)
	noError(t, syscall.Kill(-ranks[0].Process.Pid, syscall.SIGKILL))
	if !mountedFor(t, n.pid, n.point) {
		t.Fatal("the test has left no dead mount")
	}
	ranks, _ = n.startRanks(t, 8)
	for _, r := range ranks {
		r.end(t)
	}
	n.mustBeUnmounted(t)
}

func TestSharedRunRefusesOtherSettings(t *testing.T) {
	t.Parallel()
	point, dir := mountpoint(t), t.TempDir()
	for name, id := range map[string]string{"ids": "OH_0_2", "same": "OH_0_2", "other": "O2_0_3"} {
		noError(t, os.WriteFile(filepath.Join(dir, name), []byte(id), 0o644))
	}
	run := func(args ...string) *exec.Cmd {
		cmd := command(t, executable, slices.Concat([]string{"run", "--shared"}, args, []string{point, "--", "sh", "-c", "echo ran; cat"})...)
		cmd.Dir = dir
		return cmd
	}
	store := sample("store")
	finish(t, run("/no/such/source")).failed(t, 1, "/no/such/source")
	first := converse(t, run(store, "--ids", "ids"))
	first.expect(t, "ran")

	otherStep := run(store, "--ids", "ids")
	otherStep.Env = append(os.Environ(), "SLURM_STEP_ID=other")
	for _, c := range []struct {
		cmd    *exec.Cmd
		status int
		words  string
	}{
		{run(store, sample("acts"), "--ids", "ids"), 1, sample("acts")},
		{run(store), 1, "--ids: "},
		{run(store, "--ids", "other"), 1, "--ids: "},
		{run(store, "--ids", "ids", "--where", "nbas < 60"), 1, "nbas < 60"},
		{run(store, "--ids", "ids", "--only", "fock_a.npy"), 1, "fock_a.npy"},
		{run(store, "--ids", "ids", "--seed", "7"), 1, "--seed: "},
		{run(store, "--ids", "ids", "--density"), 1, "--density: "},
		{otherStep, 1, "Slurm job step"},
		{run(store, "--ids", "-"), 2, "regular file"},
	} {
		r := finish(t, c.cmd)
		r.failed(t, c.status, c.words)
		if r.stdout != "" {
			t.Errorf("%s ran its command", c.cmd)
		}
	}
	relative, err := filepath.Rel(dir, store)
	noError(t, err)
	finish(t, run("--cache-size", "512MiB", "--ids", "same", relative)).succeeded(t)

	held := holdOpen(t, filepath.Join(point, "p2/radicals/OH_0_2/fock_a.npy"))
	shardfs(t, "unmount", "--lazy", point).succeeded(t)
	finish(t, run(store, "--ids", "ids")).failed(t, 1, "was unmounted")
	noError(t, held.Close())
}

func TestSharedRunLeavesAnOrdinaryMountAlone(t *testing.T) {
	t.Parallel()
	point := mount(t, sample("acts"))
	shardfs(t, "run", "--shared", sample("acts"), point, "--", "true").failed(t, 1, "already mounted")
	contentOf(t, filepath.Join(point, toyLayer))
}

func TestSharedServerWarnsThroughARankThatIsLeft(t *testing.T) {
	t.Parallel()
	point, cache := mountpoint(t), copySample(t, "acts")
	// The first rank's stderr is the pipe that the test reads.
	first := converse(t, command(t, "sh", "-c", `exec "$@" 2>&1`, "sh", executable, "run", "--shared", cache, point, "--", "sh", "-c", "echo ready; cat"))
	first.expect(t, "ready")
	log := filepath.Join(t.TempDir(), "stderr")
	second := converse(t, command(t, "sh", "-c", `exec "$@" 2>"$0"`, log, executable, "run", "--shared", cache, point, "--", "sh", "-c", "echo ready; cat"))
	second.expect(t, "ready")
	noError(t, first.in.Close())
	if first.out.Scan() { // mpirun waits for the pipes of a rank to close
		t.Errorf("the first rank printed %q", first.out.Text())
	}

	noError(t, os.Rename(cache, cache+".moved"))
	shardfs(t, "refresh", point).failed(t, 1, "refresh failed")
	if said := string(contentOf(t, log)); !strings.Contains(said, "refresh failed") {
		t.Errorf("the second rank's stderr has %q", said)
	}
}

func TestSharedServerIsNotBoundToItsFirstRanksCore(t *testing.T) {
	t.Parallel()
	var ours, servers unix.CPUSet
	noError(t, unix.SchedGetaffinity(0, &ours))
	if ours.Count() < 2 {
		t.Skip("it takes two CPUs")
	}
	point, core := mountpoint(t), 0
	for !ours.IsSet(core) {
		core++
	}
	job := converse(t, command(t, "taskset", "-c", strconv.Itoa(core), executable, "run", "--shared", sample("acts"), point, "--",
		"sh", "-c", "grep Cpus_allowed_list /proc/self/status; cat"))
	job.expect(t, fmt.Sprint("Cpus_allowed_list:\t", core))
	noError(t, unix.SchedGetaffinity(statusOf(t, point).PID, &servers))
	if servers.Count() < ours.Count() {
		t.Errorf("the server has %d of %d CPUs", servers.Count(), ours.Count())
	}
}
