package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestRunExitStatus(t *testing.T) {
	t.Parallel()
	point, script := mountpoint(t), filepath.Join(t.TempDir(), "script")
	finish(t, command(t, "sh", "-c", `echo 'exit 9' >"$0"; chmod +x "$0"`, script)).succeeded(t)
	for _, c := range []struct {
		command []string
		status  int
		words   string
	}{
		{[]string{"test", "-s", filepath.Join(point, toyLayer)}, 0, ""},
		{[]string{"sh", "-c", `echo "$@" >&2; exit 7`, "sh", "--help", "--", "-f"}, 7, "--help -- -f"},
		{[]string{"sh", "-c", "kill -KILL $$"}, 137, ""},
		{[]string{script}, 9, ""},
		{[]string{"no-such-command"}, 127, "no-such-command"},
		{[]string{filepath.Join(point, toyLayer)}, 126, "permission denied"},
		{nil, 2, "COMMAND"},
	} {
		shardfs(t, append([]string{"run", sample("acts"), point, "--"}, c.command...)...).failed(t, c.status, c.words)
	}
	r := shardfs(t, "run", "/no/such/source", point, "--", "echo", "ran")
	r.failed(t, 1, "/no/such/source")
	if r.stdout != "" || isMounted(t, point) {
		t.Errorf("without a source the command printed %q; mounted: %v", r.stdout, isMounted(t, point))
	}
}

func TestRunGivesTheCommandItsSurroundings(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--no-namespace=false", "--no-namespace"} {
		point := mountpoint(t)
		describe := func(wrapper ...string) result {
			const script = `echo three | { echo zero | "$@" sh -c 'ls; cat; cat <&3; ls /proc/self/fd; env | sort | cksum'; } 3<&0`
			cmd := command(t, "sh", append([]string{"-c", script, "sh"}, wrapper...)...)
			cmd.Dir = point
			return finish(t, cmd)
		}
		want := result{stdout: "acts\n" + describe().succeeded(t)}
		if got := describe(executable, "run", flag, sample("acts"), ".", "--"); got != want {
			t.Errorf("%s: got %+v, want %+v", flag, got, want)
		}
	}
}

func TestRunDeliversEachSignalOnce(t *testing.T) {
	t.Parallel()
	point := mountpoint(t)
	job := converse(t, command(t, executable, "run", sample("acts"), point, "--", "bash", "-c", `
		trap 'echo INT' INT; trap 'echo USR1' USR1; trap 'cat "$0" >/dev/null && echo TERM' TERM; trap 'exit 5' QUIT
		echo ready; while read -r -t 0.02 _ || (($? > 128)); do :; done`, filepath.Join(point, toyLayer)))
	job.expect(t, "ready")
	launcher := job.Process.Pid
	for _, step := range []struct {
		to   []int
		sig  syscall.Signal
		want string
	}{
		{[]int{-launcher}, syscall.SIGINT, "INT"}, // as a terminal does
		{[]int{launcher}, syscall.SIGUSR1, "USR1"},
		{append(childrenOf(t, launcher), launcher), syscall.SIGTERM, "TERM"}, // as Slurm does
		{[]int{launcher}, syscall.SIGUSR1, "USR1"},
		{[]int{launcher}, syscall.SIGINT, "INT"},
	} {
		for _, pid := range step.to {
			noError(t, syscall.Kill(pid, step.sig))
		}
		job.expect(t, step.want)
	}
	noError(t, job.Process.Signal(syscall.SIGQUIT))
	if status := job.status(); status != 5 {
		t.Errorf("exit status %d", status)
	}
}

func TestRunServesThroughAnySignalToTheWholeJob(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--shared=false", "--shared"} {
		point := mountpoint(t)
		job := converse(t, command(t, executable, "run", flag, sample("acts"), point, "--", "bash", "-c",
			`trap '' INT QUIT TERM USR1 USR2 ALRM; echo ready; read -r _; "$0" refresh "$1" && cat "$2" >/dev/null`, executable, point, filepath.Join(point, toyLayer)))
		job.expect(t, "ready")
		for _, sig := range []syscall.Signal{syscall.SIGQUIT, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
			for _, pid := range append(childrenOf(t, job.Process.Pid), job.Process.Pid) {
				noError(t, syscall.Kill(pid, sig))
			}
		}
		noError(t, job.in.Close())
		if status := job.status(); status != 0 {
			t.Errorf("%s: exit status %d", flag, status)
		}
	}
}

func TestRunSignalsACommandThatLeftTheGroup(t *testing.T) {
	t.Parallel()
	job := converse(t, command(t, executable, "run", sample("acts"), mountpoint(t), "--", "setsid", "sh", "-c", "echo ready; exec cat"))
	job.expect(t, "ready")
	noError(t, syscall.Kill(-job.Process.Pid, syscall.SIGTERM))
	if status := job.status(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("exit status %d", status)
	}
}

func childrenOf(t testing.TB, parent int) (pids []int) {
	t.Helper()
	for field := range strings.FieldsSeq(finish(t, command(t, "pgrep", "-P", strconv.Itoa(parent))).succeeded(t)) {
		pid, err := strconv.Atoi(field)
		noError(t, err)
		pids = append(pids, pid)
	}
	return pids
}

func killAndWait(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have followed another
	}
	for _, pid := range pids {
		eventually(t, fmt.Sprint(pid, " has ended"), func() bool { return hasEnded(pid) })
	}
}

func TestRunLeavesNothingAfterSIGKILL(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{"namespace": "", "fusermount": withoutNamespaces} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newClusterNode(t, nobody, setup)
			// The launcher, each child, all named shardfs, and the process group.
			for _, victims := range [][]int{{0}, {1}, {2}, {3}, {0, 2}, {0, 1, 3}} {
				job := converse(t, n.command(t, nobody, executable, "run", n.source, n.point, "--",
					"/bin/sh", "-c", `exec 3<"$0" && echo ready && read -r _`, filepath.Join(n.point, toyLayer)))
				job.expect(t, "ready")
				if shared := mountedFor(t, n.pid, n.point); shared != (setup != "") {
					t.Fatalf("the mount is seen outside the job: %v", shared)
				}
				processes := append([]int{job.Process.Pid}, childrenOf(t, job.Process.Pid)...)
				var doomed []int
				for _, i := range victims {
					_ = syscall.Kill(processes[i], syscall.SIGSTOP) // so that none cleans up for another
					doomed = append(doomed, processes[i])
				}
				killAndWait(t, doomed...)
				if victims[0] != 0 { // the command may still be running
					noError(t, job.in.Close())
				}
				for _, pid := range processes {
					eventually(t, fmt.Sprint(pid, " has ended after ", victims), func() bool { return hasEnded(pid) })
				}
				eventually(t, fmt.Sprint("it is unmounted after ", victims), func() bool { return !mountedFor(t, n.pid, n.point) })
			}
		})
	}
}
