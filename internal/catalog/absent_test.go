package catalog

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/query"
)

const (
	shard    = "/p2/radicals/shard_0000_00.zarr/"
	hydroxyl = "p2/radicals/OH_0_2/"
)

func toPointer(path string) error {
	return os.WriteFile(path, []byte("version https://git-lfs.github.com/spec/v1\noid sha256:"+strings.Repeat("0", 64)+"\nsize 1234\n"), 0o644)
}

func toDanglingLink(path string) error {
	return errors.Join(os.RemoveAll(path), os.Symlink("not-fetched", path))
}

// firstProblem returns an error that opening and reading a source gives or records.
func firstProblem(t *testing.T, path string, want reading) error {
	c, err := open(t, path, Options{})
	if err != nil {
		return err
	}
	got := read(c.Root)
	for at, content := range got.contents {
		if content != want.contents[at] && len(c.Log.Causes()) == 0 {
			t.Errorf("%s has other content", at)
		}
	}
	return errors.Join(slices.Concat(slices.Collect(maps.Values(got.failures)), c.Log.Causes())...)
}

func TestAPlaceholderIsNeverData(t *testing.T) {
	for name, files := range map[string][]string{
		"store":         {shard + "zarr.json", shard + "fock_b/zarr.json", shard + "pair_mulliken_ovlp_value/c/0", shard + "flags/c/0/0"},
		"acts":          {"/toy/sentiment/train/acts.npy", "/toy/sentiment/train/meta.json"},
		"training.zarr": {"/zarr.json", "/y/zarr.json", "/y/c/0"},
		"replogle":      {"/configs/replogle.yaml", "/manifests/replogle_v1.json"},
		"scgpt.h5":      {""},
	} {
		want := readSample(t, name)
		for _, file := range files {
			for cause, harm := range map[string]func(string) error{"Git LFS pointer": toPointer, "is a link": toDanglingLink} {
				dir := copyTo(t, name, t.TempDir()+"/"+name)
				must(t, harm(dir+file))
				wantError(t, firstProblem(t, dir, want), cause, filepath.Base(dir+file))
			}
		}
	}
}

func TestADanglingFolderIsNotAbsent(t *testing.T) {
	for name, folders := range map[string][]string{
		"store":         {"/p2", "/p2/radicals", strings.TrimSuffix(shard, "/"), shard + "mo_f8/c"},
		"acts":          {"/toy/sentiment/train"},
		"training.zarr": {"/y", "/y/c"},
	} {
		want := readSample(t, name)
		for _, folder := range folders {
			dir := copyTo(t, name, t.TempDir()+"/"+name)
			must(t, toDanglingLink(dir+folder))
			wantError(t, firstProblem(t, dir, want), "is a link", folder)
		}
	}
}

func TestALostChunkIsNotZeros(t *testing.T) {
	want := readSample(t, "store")
	for _, array := range []string{"atom_z", "flags", "occ_b", "gbw_occ_b", "mo_i", "atom_offsets"} {
		dir := copyTo(t, "store", t.TempDir()+"/store")
		must(t, os.RemoveAll(dir+shard+array+"/c"))
		wantError(t, firstProblem(t, dir, want), array+"/c/0", "is missing")
	}
}

func TestPartialServesWhatWasDownloaded(t *testing.T) {
	want, partial := readSample(t, "store"), Options{Store: calc.Options{Partial: true}}
	wantSame(t, read(mustOpen(t, sample("store"), partial).Root), want)
	for how, drop := range map[string]func(array string) error{
		"by array":      os.RemoveAll,
		"all metadata":  func(array string) error { return os.RemoveAll(array + "/c") },
		"with pointers": func(array string) error { return toPointer(array + "/zarr.json") },
	} {
		dir := copyTo(t, "store", t.TempDir()+"/store")
		arrays, err := filepath.Glob(dir + shard + "*/zarr.json")
		must(t, err)
		for _, metadata := range arrays {
			if name := filepath.Base(filepath.Dir(metadata)); !slices.Contains([]string{"fock_a", "fock_a_offsets", "scalar_f8", "gbw_eps_a", "gbw_eps_a_offsets"}, name) {
				must(t, drop(filepath.Dir(metadata)))
			}
		}
		c := mustOpen(t, dir, partial)
		got := read(c.Root)
		var files []string
		for path, content := range got.contents {
			// Arrays that are empty are whole without any data.
			if name, ok := strings.CutPrefix(path, hydroxyl); ok && !strings.HasPrefix(name, "pairs") {
				files = append(files, name)
			}
			if content != want.contents[path] && !strings.HasSuffix(path, "scalars.json") {
				t.Errorf("%s: %s has other content", how, path)
			}
		}
		slices.Sort(files)
		if len(got.failures) > 0 || !slices.Equal(files, []string{"fock_a.npy", "gbw_eps_a.npy", "scalars.json"}) {
			t.Errorf("%s: got %q, and the errors %v", how, files, got.failures)
		}
		if _, err := summarise(c); err != nil || c.Log.Err() != nil || got.contents["tables/p2/radicals/nbas.npy"] != "" || got.contents["tables/p2/radicals/e_total.npy"] == "" {
			t.Errorf("%s: got %v and %v, or the wrong tables", how, err, c.Log.Causes())
		}
		selecting := partial
		selecting.Query = query.Query{Where: []string{"!is_uhf"}}
		wantError(t, read(mustOpen(t, dir, selecting).Root).failures["p2/radicals"], "flags: was not downloaded")
	}
}

func TestAnOmissionIsAnErrorUnlessLenient(t *testing.T) {
	for name, c := range map[string]struct{ remove, cause string }{
		"store":                    {shard + "fock_b", "--partial"},
		"acts":                     {"/toy/sentiment/train/meta.json", "meta.json"},
		"training.zarr":            {"/y/zarr.json", "has no zarr.json"},
		"hdf5/structure_latest.h5": {"", "unsupported"},
	} {
		dir := copyTo(t, name, t.TempDir()+"/"+name)
		if c.remove != "" {
			must(t, os.RemoveAll(dir+c.remove))
		}
		wantError(t, errors.Join(slices.Collect(maps.Values(read(mustOpen(t, dir, Options{}).Root).failures))...), "--lenient", c.cause)
		lenient := mustOpen(t, dir, Options{Lenient: true})
		if got := read(lenient.Root); len(got.failures) > 0 || len(lenient.Log.Causes()) == 0 || lenient.Log.Err() != nil {
			t.Errorf("%s: got %v, and the omissions %v", name, got.failures, lenient.Log.Causes())
		}
		_, err := open(t, dir, Options{Strict: true})
		wantError(t, err, "--lenient", c.cause)
	}
}
