package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// stallable returns an activation cache on a file server that can be made to
// hang. That server is another shardfs, whose /acts is itself a cache.
func stallable(t *testing.T) (cache string, hang, resume func()) {
	server := mount(t, sample("acts"))
	pid := statusOf(t, server).PID
	resume = func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
	return filepath.Join(server, "acts"), func() {
		t.Cleanup(resume)
		if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
	}, resume
}

func TestReadersOfAHungSourceCanBeKilledAndDelayNoOthers(t *testing.T) {
	const readers, layer = 300, "acts/toy/1.npy"
	cache, hang, resume := stallable(t)
	point := mount(t, cache, sample("store"))
	want := shardfs(t, "cat", sample("acts"), layer).succeeded(t)
	hang()

	// With iflag=direct each reader has a request of its own, as for a large file.
	reader := func() *exec.Cmd {
		return command(t, "dd", "if="+filepath.Join(point, layer), "iflag=direct", "bs=1M", "status=none")
	}
	var patient strings.Builder
	survivor, victims := reader(), make([]*exec.Cmd, readers)
	survivor.Stdout = &patient
	for i := range victims {
		victims[i] = reader()
	}
	for range 10 { // a small file is read by its open, on a recent kernel
		victims = append(victims, command(t, "cat", filepath.Join(point, "acts/toy/2.npy")))
	}
	for _, cmd := range append(victims, survivor) {
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "the stall shows", func() bool {
		return statusOf(t, point).OpenFiles > readers && strings.Contains(shardfs(t, "status", point).stdout, cache+" has not answered")
	})
	if data, err := os.ReadFile(filepath.Join(point, "p2/radicals/OH_0_2/fock_a.npy")); err != nil || len(data) == 0 {
		t.Errorf("the other source gives %v", err)
	}
	for _, cmd := range victims {
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	for _, cmd := range victims {
		exit, ok := errors.AsType[*exec.ExitError](cmd.Wait())
		if !ok || exit.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
			t.Fatalf("a reader ended with %v", exit)
		}
	}

	resume()
	if err := survivor.Wait(); err != nil || patient.String() != want {
		t.Errorf("the reader that waited got %d bytes of %d: %v", patient.Len(), len(want), err)
	}
	eventually(t, "the files of the killed readers are closed", func() bool { return statusOf(t, point).OpenFiles == 0 })
}

func TestAMountRecoversWithItsSource(t *testing.T) {
	const file = "p2/radicals/OH_0_2/fock_a.npy"
	store := copySample(t, "store")
	point, victim := mount(t, store), filepath.Join(store, "p2/radicals/shard_0000_00.zarr/zarr.json")
	// A link to itself stands for a file server that fails.
	if err := errors.Join(os.Rename(victim, victim+".aside"), os.Symlink("zarr.json", victim)); err != nil {
		t.Fatal(err)
	}
	if _, err := os.ReadFile(filepath.Join(point, file)); !errors.Is(err, syscall.EIO) {
		t.Errorf("while the source fails: %v", err)
	}
	for _, args := range [][]string{{"select"}, {"info"}, {"export", "--part", "0/2", "--to", t.TempDir()}} {
		shardfs(t, append(args, store)...).failed(t, 1, victim)
	}
	if err := os.Rename(victim+".aside", victim); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(point, file)); err != nil || string(got) != shardfs(t, "cat", store, file).succeeded(t) {
		t.Errorf("afterwards: %v", err)
	}
}

func TestRefreshGivesUpOnAHungSourceAndFinishesLater(t *testing.T) {
	cache, hang, resume := stallable(t)
	point := mount(t, cache)
	hang()
	shardfs(t, "refresh", point).failed(t, 1, "has not finished", cache+" has not answered")
	resume()
	eventually(t, "the refresh has finished", func() bool { return statusOf(t, point).Refreshes == 1 })
}
