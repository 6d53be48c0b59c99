package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"
)

// attributesBelow lists and stats a tree without opening a file, so that
// whatever the kernel has kept shows.
func attributesBelow(t *testing.T, root string) map[string]string {
	t.Helper()
	all := make(map[string]string)
	noError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := os.Stat(filepath.Join(root, path))
		if err == nil {
			all[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	}))
	return all
}

func TestTheKernelKeepsNamesAndAttributes(t *testing.T) {
	t.Parallel()
	point := mount(t, sample("store"))
	path, pid := filepath.Join(point, "p2/radicals/OH_0_2/fock_a.npy"), statusOf(t, point).PID
	want := finish(t, command(t, "stat", "-c", "%s %Y", path, filepath.Dir(path))).succeeded(t)

	noError(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { noError(t, syscall.Kill(pid, syscall.SIGCONT)) }()
	if got := finish(t, command(t, "timeout", "-s", "KILL", "20", "stat", "-c", "%s %Y", path, filepath.Dir(path))).succeeded(t); got != want {
		t.Errorf("without the daemon, stat gives %q, want %q", got, want)
	}
}

func TestARefreshDropsAllThatTheKernelHasKept(t *testing.T) {
	t.Parallel()
	store, aside := copySample(t, "store"), filepath.Join(t.TempDir(), "aside")
	noError(t, os.Rename(filepath.Join(store, "p2/closed_shell"), aside))
	point := mount(t, store)
	attributesBelow(t, point)
	before := attributesBelow(t, point)
	holdOpen(t, filepath.Join(point, "p2/radicals/OH_0_2/fock_a.npy"))
	added, gone := filepath.Join(point, "p2/closed_shell"), filepath.Join(point, "p1/radicals/OH_0_2")
	if _, err := os.Stat(added); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	inProgress := holdOpen(t, filepath.Join(point, "p1"))

	noError(t, os.Rename(aside, filepath.Join(store, "p2/closed_shell")))
	noError(t, os.RemoveAll(filepath.Join(store, "p1/radicals")))
	finish(t, command(t, "find", store, "-exec", "touch", "-d", "2020-02-02", "{}", "+")).succeeded(t)
	shardfs(t, "refresh", point).succeeded(t)

	for name, err := range map[string]error{"access": syscall.Access(gone+"/coords.npy", 0), "stat": syscall.Stat(gone, new(syscall.Stat_t))} {
		if !errors.Is(err, syscall.ENOENT) {
			t.Errorf("%s of what is gone gives %v", name, err)
		}
	}
	if _, err := os.Stat(added); err != nil {
		t.Error(err)
	}
	want := attributesBelow(t, mount(t, store))
	if got := attributesBelow(t, point); !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, before) {
		t.Errorf("after the refresh the tree is\n%v\nwant\n%v", got, want)
	}
	if names, err := inProgress.Readdirnames(0); err != nil || !slices.Contains(names, "radicals") {
		t.Errorf("the listing in progress gives %v, %v", names, err)
	}
	if got := attributesBelow(t, point); !reflect.DeepEqual(got, want) {
		t.Errorf("once the old listing has finished, the tree is\n%v\nwant\n%v", got, want)
	}
}

func TestASecondMappingDecodesNothing(t *testing.T) {
	t.Parallel()
	shard := newBigShard(0)
	onBothIOPaths(t, func(t *testing.T, flag string) {
		point := mount(t, flag, shard.write(t, t.TempDir()))
		mapWhole := func() (served int64) {
			file := holdOpen(t, filepath.Join(point, bigLayer))
			data, err := syscall.Mmap(int(file.Fd()), 0, npyHeader+len(shard.layer), syscall.PROT_READ, syscall.MAP_SHARED)
			noError(t, err)
			t.Cleanup(func() { noError(t, syscall.Munmap(data)) })
			if !shard.matches(data) {
				t.Error("the mapping has other bytes")
			}
			return statusOf(t, point).BytesServed
		}
		if first, second := mapWhole(), mapWhole(); first < int64(len(shard.layer)) || second != first {
			t.Errorf("%d bytes were served after one mapping, and %d after two", first, second)
		}
	})
}
