package catalog

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source/survey"
)

// widen gives a folder more subfolders than a search looks at.
func widen(t *testing.T, dir string) {
	for i := range survey.MaxFolders + 100 {
		writeFile(t, fmt.Sprintf("%s/t%04d/notes", dir, i), "")
	}
}

func TestThousandsOfFoldersDoNotHideWhatIsBelowThem(t *testing.T) {
	dir := copyTo(t, "acts", t.TempDir()+"/runs")
	widen(t, dir+"/toy")
	wantSame(t, read(mustOpen(t, dir, Options{}).Root), readSample(t, "acts"))

	must(t, os.RemoveAll(dir+"/toy/sentiment"))
	copyTo(t, "training.zarr", dir+"/toy/t0001/x.zarr")
	if got := read(mustOpen(t, dir, Options{}).Root); got.contents["arrays/runs/toy/t0001/x.zarr/X.npy"] == "" {
		t.Errorf("got %v", got.contents)
	}

	must(t, os.Rename(dir+"/toy/t0001", dir+"/toy/z"))
	copyTo(t, "training.zarr", dir+"/x.zarr")
	deep := strings.Repeat("/d", 2*survey.MaxDepth)
	copyTo(t, "training.zarr", dir+deep+"/x.zarr")
	got := read(mustOpen(t, dir, Options{Strict: true}).Root)
	for _, past := range []string{"/toy/z", deep} {
		if got.contents["arrays/runs"+past+"/x.zarr/X.npy"] == "" {
			t.Errorf("the array past the search, in %s, is not served: %v", past, got.failures)
		}
	}
}

func TestAFolderThatMayHoldASecondSourceIsRefused(t *testing.T) {
	for cause, add := range map[string]func(dir string){
		"cells.h5 (arrays)":   func(dir string) { copyTo(t, "columns.h5ad", dir+"/results/cells.h5") },
		"scgpt.h5 (features)": func(dir string) { copyTo(t, "scgpt.h5", dir+"/scgpt.h5") },
		"more.zip":            func(dir string) { zipTo(t, dir+"/more.zip", sample("acts"), "") },
		"is truncated":        func(dir string) { must(t, os.Truncate(copyTo(t, "scgpt.h5", dir+"/cut.h5"), 500)) },
		"which is missing":    func(dir string) { must(t, os.Symlink("nowhere", dir+"/more")) },
		"a search ends at":    func(dir string) { copyTo(t, "acts", dir+strings.Repeat("/d", survey.MaxDepth+1)) },
	} {
		dir := t.TempDir()
		copyTo(t, "store", dir+"/store")
		zipTo(t, dir+"/store.zip", sample("store/p1"), "") // a zip file beside its unpacked copy is not a second source
		mustOpen(t, dir, Options{})
		add(dir)
		_, err := open(t, dir, Options{})
		wantError(t, err, cause, "--lenient")
		if c := mustOpen(t, dir, Options{Lenient: true}); c.Sources[0].Name != "store" || c.Log.Err() != nil {
			t.Errorf("%s: under lenient, got %v and %v", cause, c.Sources, c.Log.Err())
		}
	}
}

func TestSnapshotsAndBlobsAloneAreNoHuggingFaceCache(t *testing.T) {
	dir := t.TempDir() + "/sim"
	copyTo(t, "training.zarr", dir+"/snapshots/a.zarr")
	copyTo(t, "training.zarr", dir+"/blobs/b.zarr")
	got := read(mustOpen(t, dir, Options{}).Root)
	if got.contents["arrays/sim/snapshots/a.zarr/X.npy"] == "" || got.contents["arrays/sim/blobs/b.zarr/X.npy"] == "" {
		t.Errorf("got %v", got.contents)
	}
}

func TestATierInAHuggingFaceCacheIsServedOnce(t *testing.T) {
	hub := t.TempDir()
	root := hub + "/datasets--lab--data"
	hubCache(t, "store/p2", root)
	copyTo(t, "store/p2", root+"/snapshots/older")
	for _, path := range []string{root, hub} {
		wantSame(t, read(mustOpen(t, path, Options{}).Root), readSample(t, "store/p2"))
	}
}

func TestALinkToASourceIsNoSecondSource(t *testing.T) {
	dir := t.TempDir()
	copyTo(t, "store", dir+"/v1")
	must(t, os.Symlink("v1", dir+"/latest"))
	wantSame(t, read(mustOpen(t, dir, Options{}).Root), readSample(t, "store"))
}
