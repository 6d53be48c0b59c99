package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbinet/npyio"
)

func linesOf(t *testing.T, pattern string) (lines []string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	noError(t, err)
	for _, path := range paths {
		lines = append(lines, strings.Fields(string(contentOf(t, path)))...)
	}
	return lines
}

// rawArray returns the shape and the elements of a .npy file.
func rawArray(t *testing.T, path string) (shape []int, data []byte) {
	t.Helper()
	content := contentOf(t, path)
	r, err := npyio.NewReader(bytes.NewReader(content))
	noError(t, err)
	return r.Header.Descr.Shape, content[npyHeader:]
}

func TestABatchHasEveryArrayOfItsMembers(t *testing.T) {
	t.Parallel()
	point := mount(t, "--with=density,e3nn", "--batch-size=5", "--epochs=1", sample("store"))
	batch := point + "/batches/store/seed_0/000000/"
	members := linesOf(t, batch+"paths.txt")
	for name, axes := range map[string]int{
		"coords": 2, "pairs/mulliken_ovlp_index": 2, "fock_b": 1, "C_occ_a": 1, "density_a": 1,
		"e3nn/fock_a": 1, "e3nn/C_occ_b": 1, "e3nn/overlap": 1, "e3nn/ao": 2, "e3nn/atom_offsets": 1,
	} {
		shape, data := rawArray(t, batch+name+".npy")
		var offsets []int64
		noError(t, npyio.Read(bytes.NewReader(contentOf(t, batch+name+".offsets.npy")), &offsets))
		if len(shape) != axes || len(offsets) != 6 || offsets[5] != int64(shape[0]) {
			t.Fatalf("%s has the shape %v and the offsets %v", name, shape, offsets)
		}
		for k, member := range members {
			var want []byte
			path, rowSize := filepath.Join(point, member, name+".npy"), int64(len(data)/max(shape[0], 1))
			if _, err := os.Stat(path); err == nil {
				_, want = rawArray(t, path)
			}
			if !bytes.Equal(data[offsets[k]*rowSize:offsets[k+1]*rowSize], want) {
				t.Errorf("%s differs from that of %s", name, member)
			}
		}
	}
	var got []any
	want := make([]any, len(members))
	noError(t, json.Unmarshal(contentOf(t, batch+"scalars.json"), &got))
	for k, member := range members {
		noError(t, json.Unmarshal(contentOf(t, filepath.Join(point, member, "scalars.json")), &want[k]))
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the scalars are %v, want %v", got, want)
	}
}

func TestBatchesFollowTheSelection(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--where=true"}, {"--where=is_uhf"}, {"--tier=p1", "--sample=5"}} {
		want, dest := strings.Fields(shardfs(t, slices.Concat([]string{"select"}, flags, []string{sample("store")})...).succeeded(t)), t.TempDir()
		r := shardfs(t, slices.Concat([]string{"export", "--batch-size=2", "--only=coords.npy", "--to", dest}, flags, []string{sample("store")})...)
		r.succeeded(t)
		if strings.Contains(r.stderr, "applies to no source") {
			t.Errorf("%v: %s", flags, r.stderr)
		}
		if got := linesOf(t, dest+"/batches/store/ordered/*/paths.txt"); !slices.Equal(got, want) {
			t.Errorf("%v: the members are %v, want %v", flags, got, want)
		}
	}
	got := strings.Fields(shardfs(t, "ls", "--batch-size=4", "--only=fock_a.npy", sample("store"), "batches/store/ordered/000002").succeeded(t))
	if want := []string{"sample_index.npy", "paths.txt", "nbas.npy", "fock_a.npy", "fock_a.offsets.npy"}; !slices.Equal(got, want) {
		t.Errorf("under --only a batch has %v, want %v", got, want)
	}
	shardfs(t, "ls", "--batch-size=4", "--drop-remainder", sample("store"), "batches/store/ordered/000002").failed(t, 1, "no such file")
	if info := shardfs(t, "info", "--batch-size=4", sample("store")).succeeded(t); !strings.Contains(info, "batches/store") {
		t.Errorf("info prints:\n%s", info)
	}
}

func TestEachStoreHasBatchesOfItsOwn(t *testing.T) {
	t.Parallel()
	point := mount(t, "--batch-size=100", "both="+sample("store/p2/radicals"), "both="+sample("store/p2/closed_shell"),
		"training="+sample("store/p1/radicals"), sample("training.zarr"))
	for name, datasets := range map[string]string{"both": "p2/*", "training~": "p1/radicals"} {
		want, err := filepath.Glob(filepath.Join(point, datasets, "*"))
		noError(t, err)
		got := linesOf(t, filepath.Join(point, "batches", name, "ordered/*/paths.txt"))
		for i := range got {
			got[i] = filepath.Join(point, got[i])
		}
		slices.Sort(got)
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
	contentOf(t, point+"/batches/training/ordered/000000/X.npy")
}

func TestAHeldBatchNeverChangesItsMembers(t *testing.T) {
	t.Parallel()
	store := copySample(t, "store")
	point := mount(t, "--batch-size=2", store)
	held, err := os.OpenRoot(point + "/batches/store/ordered/000000")
	noError(t, err)
	defer func() { noError(t, held.Close()) }()

	noError(t, os.RemoveAll(store+"/p2/closed_shell"))
	shardfs(t, "refresh", point).succeeded(t)

	if _, err := held.ReadFile("fock_a.npy"); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("the held batch gives %v", err)
	}
	if got := linesOf(t, point+"/batches/store/ordered/000000/paths.txt"); !strings.HasPrefix(got[0], "p2/radicals/") {
		t.Errorf("the first batch is now %v", got)
	}
}
