package catalog

import (
	"fmt"
	"os"
	"testing"

	"github.com/shardfs/shardfs/internal/source/survey"
)

// widen gives a folder more subfolders than a search looks at.
func widen(t *testing.T, dir string) {
	for i := range survey.MaxFolders + 100 {
		must(t, os.MkdirAll(fmt.Sprintf("%s/t%04d", dir, i), 0o755))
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
	_, err := open(t, dir, Options{Strict: true})
	wantError(t, err, "runs/toy", "first 2000 folders")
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
