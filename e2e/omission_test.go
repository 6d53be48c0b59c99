package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

func wantEIO(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, syscall.EIO) {
		t.Errorf("%s gives %v, want EIO", what, err)
	}
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%s lists %q, %v; want %q", dir, got, err, want)
	}
}

// unfinishedStore has the datasets whole and d. The first shard of d lacks its
// last array, which finish puts back. Both of its shards have the id twice.
func unfinishedStore(t *testing.T) (store string, finish func()) {
	store = t.TempDir() + "/store"
	for shard, ids := range map[string][]string{"whole/s": {"w"}, "d/s0": {"a", "twice"}, "d/s1": {"b", "twice"}} {
		calcs := storetest.Calcs("", len(ids), 3)
		for i, id := range ids {
			calcs[i].ID = id
		}
		storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/"+shard+".zarr")
	}
	last, aside := store+"/p2/d/s0.zarr/fock_b", t.TempDir()+"/fock_b"
	noError(t, os.Rename(last, aside))
	return store, func() { noError(t, os.Rename(aside, last)) }
}

func TestAnUnfinishedShardFailsItsDatasetInAMount(t *testing.T) {
	store, finish := unfinishedStore(t)
	plain := mount(t, "--batch-size", "2", store)
	for _, point := range []string{plain, mount(t, "--batch-size", "2", "--where", "nbas == 3", store)} {
		for _, dir := range []string{"p2/d", "tables/p2/d", "batches/store"} {
			_, err := os.ReadDir(point + "/" + dir)
			wantEIO(t, dir, err)
		}
		for _, name := range []string{"p2/d/a", "p2/d/twice", "p2/d/unknown", "tables/p2/d/nbas.npy"} {
			_, err := os.Stat(point + "/" + name)
			wantEIO(t, name, err)
		}
		contentOf(t, point+"/p2/d/b/fock_a.npy")
		wantNames(t, point+"/p2/whole", "w")
		if status := shardfs(t, "status", point).succeeded(t); !strings.Contains(status, "s0.zarr is incomplete") || !strings.Contains(status, "--lenient") {
			t.Errorf("the status does not say why:\n%s", status)
		}
	}
	wantNames(t, mount(t, "--lenient", store)+"/p2/d", "b", "twice")

	// A copy goes on with further shards.
	finish()
	storetest.Shard{Calcs: storetest.Calcs("late", 1, 3)}.Write(t, store+"/p2/d/s2.zarr")
	wantNames(t, plain+"/p2/d", "a", "b", "late0", "twice", "twice~s1.1")
	contentOf(t, plain+"/p2/d/b/fock_a.npy")
	if names := string(contentOf(t, plain+"/tables/p2/d/names.txt")); names != "a\ntwice\nb\ntwice~s1.1\nlate0\n" {
		t.Errorf("once it is whole, the table has %q", names)
	}
}

func TestAnUnfinishedShardFailsTheCommandsOverIt(t *testing.T) {
	store, _ := unfinishedStore(t)
	out := t.TempDir()
	for _, call := range [][]string{
		{"select"}, {"select", "--format", "csv"}, {"select", "--sample", "1"}, {"info"}, {"index"}, {"ls", "--strict"},
		{"export", "--where", "true", "--to", out + "/export"}, {"pack", "--to", out + "/pack"},
	} {
		r := shardfs(t, append(call, store)...)
		r.failed(t, 1, "s0.zarr is incomplete", "--lenient")
		if call[0] == "select" && r.stdout != "" || call[0] == "info" && !strings.Contains(r.stdout, "p2/whole") {
			t.Errorf("%q prints %q", call, r.stdout)
		}
	}
	wantNames(t, out, "export")
	wantNames(t, out+"/export/p2", "whole")
	if got := shardfs(t, "select", "--dataset", "whole", store).succeeded(t); got != "p2/whole/w\n" {
		t.Errorf("the other dataset has %q", got)
	}
	if r := shardfs(t, "select", "--lenient", store); r.succeeded(t) != "p2/d/b\np2/d/twice\np2/whole/w\n" || !strings.Contains(r.stderr, "s0.zarr") {
		t.Errorf("--lenient gives %+v", r)
	}
}

func TestWhatStandsForShardsInADatasetIsNotPassedOver(t *testing.T) {
	const shard = "/p2/radicals/shard_0000_00.zarr"
	for cause, harm := range map[string]func(store string) error{
		"it is empty": func(store string) error { return os.RemoveAll(store + shard) },
		"it is empty.": func(store string) error {
			return errors.Join(os.RemoveAll(store+shard), os.WriteFile(store+"/p2/radicals/.DS_Store", nil, 0o644))
		},
		"more.tar.gz: an archive": func(store string) error { return os.WriteFile(store+"/p2/more.tar.gz", nil, 0o644) },
		"p2.zip: an archive": func(store string) error {
			return errors.Join(os.RemoveAll(store+"/p2"), os.WriteFile(store+"/p2.zip", nil, 0o644))
		},
		"does not end in .zarr": func(store string) error { return os.Rename(store+shard, store+shard+".partial") },
		"unpack it":             func(store string) error { return os.WriteFile(store+"/p2/radicals/shard_0001_00.zarr.zip", nil, 0o644) },
		"which is missing":      func(store string) error { return os.Symlink("/nowhere", store+"/p2/more") },
	} {
		store := copySample(t, "store")
		noError(t, harm(store))
		shardfs(t, "select", store).failed(t, 1, cause)
	}
}

func TestAFilesystemThatIsAwayIsAnErrorThatPasses(t *testing.T) {
	for name, inTree := range map[string]string{
		"store/p2/radicals": "p2/radicals", "store": "p2/radicals", "training.zarr": "arrays/training", "training.zarr/y": "",
	} {
		source := copySample(t, name)
		read := func(point string) (string, error) {
			if inTree == "" { // its absent chunks must not read as zeros
				data, err := os.ReadFile(point + "/arrays/y.npy")
				return string(data), err
			}
			entries, err := os.ReadDir(point + "/" + inTree)
			return fmt.Sprint(entries), err
		}
		point := mount(t, source)
		want, err := read(mount(t, source))
		noError(t, errors.Join(err, os.Rename(source, source+"-away"), os.Mkdir(source, 0o755)))
		if got, err := read(point); !errors.Is(err, syscall.EIO) && got != want {
			t.Errorf("%s: while it is away, got %.100q, %v", name, got, err)
		}
		noError(t, errors.Join(os.Remove(source), os.Rename(source+"-away", source)))
		if got, err := read(point); err != nil || got != want {
			t.Errorf("%s: afterwards, got %.100q, %v", name, got, err)
		}
	}
}

func TestANamedSourceThatWouldAddNothingIsAnError(t *testing.T) {
	high, low := sample("store/p2/radicals"), sample("store/p1/closed_shell")
	shardfs(t, "select", high, low).failed(t, 1, low, "only in p1", "--tier")
	shardfs(t, "ls", "--batch-size", "2", "all="+high, "all="+low, "batches").failed(t, 1, low, "only in p1")
	shardfs(t, "export", "--dry-run", "--where", "true", high, sample("acts")).failed(t, 1, "holds no calculations")
	shardfs(t, "export", "--dry-run", "--only", "fock_a.npy,cords.npy", high).failed(t, 2, "cords.npy")
	for _, call := range [][]string{{"select", "--tier", "p2", high, low}, {"select", "--lenient", high, low}, {"ls", "--batch-size", "2", high, low, "batches"}} {
		shardfs(t, call...).succeeded(t)
	}
}
