package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
)

var samples = []string{"store", "acts", "scgpt.h5", "replogle"}

func readSample(t *testing.T, name string) reading {
	return read(mustOpen(t, sample(name), Options{}).Root)
}

func TestAFolderStandsForItsOneSource(t *testing.T) {
	for _, name := range samples {
		dir := t.TempDir()
		copyTo(t, name, dir+"/z/a/b/c/"+filepath.Base(name))
		writeFile(t, dir+"/z/code/README.md", "")
		wantSame(t, read(mustOpen(t, dir+"/z", Options{}).Root), readSample(t, name))
		_, err := open(t, dir, Options{})
		wantError(t, err, "more than 4 levels", "z/a/b/c/"+filepath.Base(name))
	}
}

func TestAFolderOfSeveralSourcesIsRefused(t *testing.T) {
	for _, pair := range [][2]string{{"store", "store"}, {"store", "acts"}, {"store", "replogle"}, {"scgpt.h5", "scgpt.h5"}} {
		dir := t.TempDir()
		first, second := copyTo(t, pair[0], dir+"/one/"+pair[0]), copyTo(t, pair[1], dir+"/two/"+pair[1])
		_, err := open(t, dir, Options{})
		wantError(t, err, "several sources", first, second)
	}
}

func TestAFolderOfArraysStaysOne(t *testing.T) {
	dir := t.TempDir() + "/runs"
	copyTo(t, "training.zarr", dir+"/study/p1/x.zarr")
	copyTo(t, "replogle", dir+"/replogle")
	if got := read(mustOpen(t, dir, Options{}).Root); got.contents["arrays/runs/study/p1/x.zarr/X.npy"] == "" {
		t.Errorf("got %v", got.contents)
	}
}

func TestAFolderOfHDF5FilesIsOneOfArrays(t *testing.T) {
	dir := t.TempDir() + "/runs"
	for _, c := range []struct{ sample, file, served string }{
		{"hdf5/types_latest.h5", "scf/water.chk", "scf/water/scalar.npy"},
		{"hdf5/types_latest.h5", "first.h5", "first/scalar.npy"},
		{"columns.h5ad", "more/cells.v2.H5AD", "more/cells.v2/X/data.npy"},
		{"scgpt.h5", "features.h5", "features/norm_mean.npy"},
		{"training.zarr", "training.zarr", "first/scalar.npy"},
	} {
		copyTo(t, c.sample, filepath.Join(dir, c.file))
		if got := read(mustOpen(t, dir, Options{Strict: true}).Root); got.contents["arrays/runs/"+c.served] == "" {
			t.Errorf("with %s there is %v", c.file, got.contents)
		}
	}
}

func TestADamagedHDF5FileSpoilsOnlyItself(t *testing.T) {
	for _, name := range []string{"a.h5", "z.h5", "z.h5.part"} {
		dir := t.TempDir() + "/runs"
		must(t, os.Truncate(copyTo(t, "scgpt.h5", dir+"/"+name), 900))
		_, err := open(t, dir, Options{})
		wantError(t, err, name, "is truncated") // nothing else tells what the folder is

		copyTo(t, "hdf5/types_latest.h5", dir+"/sound.h5")
		files := tree.FS(mustOpen(t, dir, Options{}).Root)
		_, err = fs.ReadFile(files, "arrays/runs/sound/scalar.npy")
		must(t, err)
		_, err = fs.ReadFile(files, "arrays/runs/"+strings.TrimSuffix(name, filepath.Ext(name))+".npy")
		wantError(t, err, name, "is truncated")
	}
}

func TestHDF5UnderAnySuffixIsASecondSource(t *testing.T) {
	for name, others := range map[string]int{"water.chk": 0, "water.zip": 0, "water.dat": 4096} {
		dir := t.TempDir()
		copyTo(t, "store", dir+"/store")
		copyTo(t, "hdf5/types_latest.h5", dir+"/"+name)
		for i := range others {
			writeFile(t, fmt.Sprintf("%s/%d.dat", dir, i), "")
		}
		_, err := open(t, dir, Options{})
		wantError(t, err, "but also", name)
	}
}

// hubCache lays a sample out as the Hugging Face client does.
func hubCache(t *testing.T, name, root string) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	writeFile(t, root+"/refs/main", commit)
	writeFile(t, root+"/snapshots/"+strings.Repeat("0", 40)+"/p1/old", "")
	count := 0
	must(t, fs.WalkDir(os.DirFS(sample(name)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		count++
		blob, link := copyTo(t, name+"/"+path, fmt.Sprint(root, "/blobs/", count)), filepath.Join(root, "snapshots", commit, path)
		target, err := filepath.Rel(filepath.Dir(link), blob)
		return errors.Join(err, os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link))
	}))
}

func TestAHuggingFaceCacheStandsForItsMainRevision(t *testing.T) {
	for _, name := range []string{"store", "acts"} {
		hub := t.TempDir()
		root := hub + "/datasets--lab--data"
		hubCache(t, name, root)
		for _, path := range []string{root, hub} {
			wantSame(t, read(mustOpen(t, path, Options{}).Root), readSample(t, name))
		}
		must(t, os.Remove(root+"/refs/main"))
		_, err := open(t, root, Options{})
		wantError(t, err, "without refs/main")
	}
}

func TestOneModelsFolder(t *testing.T) {
	wantSame(t, readSample(t, "acts/toy"), readSample(t, "acts"))
}

func TestKindSkipsRecognition(t *testing.T) {
	if got := read(mustOpen(t, sample("scgpt.h5"), Options{Kind: "arrays"}).Root); got.contents["arrays/scgpt/norm_mean.npy"] == "" {
		t.Errorf("got %v", got.contents)
	}
	if got := read(mustOpen(t, sample("store"), Options{Kind: "arrays"}).Root); got.contents["arrays/store/p1/radicals/shard_0000_00.zarr/atom_z.npy"] == "" {
		t.Errorf("got %v", got.contents)
	}
	_, err := open(t, sample("acts"), Options{Kind: "calculations"})
	wantError(t, err, "no known source", "p1/")
	_, err = open(t, sample("acts"), Options{Kind: "activation"})
	wantError(t, err, `did you mean "activations"`)
}

func TestLitterIsNeverData(t *testing.T) {
	for name, stray := range map[string]string{"store": "p2/radicals", "acts": "toy/sentiment", "training.zarr": "X"} {
		dir := copyTo(t, name, t.TempDir()+"/"+name)
		var paths []string
		must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { paths = append(paths, path); return err }))
		for _, path := range paths[1:] {
			writeFile(t, filepath.Join(filepath.Dir(path), "._"+filepath.Base(path)), "\x00\x05\x16\x07")
		}
		for _, hidden := range []string{".~tmp~", ".ipynb_checkpoints", "__MACOSX"} {
			copyTo(t, name+"/"+stray, filepath.Join(dir, filepath.Dir(stray), hidden))
		}
		wantSame(t, read(mustOpen(t, dir, Options{Strict: true}).Root), readSample(t, name))
	}
}

func TestWhatIsNoSourceSaysWhatIsNearest(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/packed/omol.tar.gz", "")
	writeFile(t, dir+"/notes/todo.txt", "")
	must(t, os.Mkdir(dir+"/empty", 0o755))
	for path, want := range map[string]string{
		dir + "/packed":                    "omol.tar.gz is an archive",
		dir + "/notes":                     `["todo.txt"]`,
		dir + "/empty":                     "the folder is empty",
		sample("acts/toy/sentiment"):       "name its model's folder",
		sample("training.zarr/zarr.json"):  "name the folder that has it",
		sample("replogle/configs"):         "has it in configs/",
		sample("acts/toy/sentiment/train"): "name its model's folder",
	} {
		_, err := open(t, path, Options{})
		wantError(t, err, "Looked for", want)
		if !errors.Is(err, ErrUnrecognised) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestRecognitionListsEachFolderOnce(t *testing.T) {
	dir := t.TempDir()
	for i := range 40 {
		writeFile(t, fmt.Sprintf("%s/run%d/x/.zgroup", dir, i), `{"zarr_format": 2}`)
	}
	s, backend := connect(t, dir)
	var seen sync.Map
	backend.Inject(func(op sourcetest.Op) sourcetest.Fault {
		if _, again := seen.LoadOrStore(op, true); again {
			t.Errorf("%v was done twice", op)
		}
		return sourcetest.Fault{}
	})
	if found, err := recognise(s.Files.Root(), kinds); err != nil || found.kind.name != "arrays" || s.Files.Counts().Lists != 81 || s.Files.Counts().Stats != 1 {
		t.Errorf("got %+v, %v after %+v", found.kind, err, s.Files.Counts())
	}
}
