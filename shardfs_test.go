package shardfs_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"
	"testing/fstest"

	"github.com/shardfs/shardfs"
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "shardfs-index-")
	if err = errors.Join(err, os.Setenv("SHARDFS_CACHE_DIR", dir)); err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is only a temporary folder
	m.Run()
}

func TestTheTreeIsAnFS(t *testing.T) {
	files, err := shardfs.Open(t.Context(), []string{"testdata/acts", "data=testdata/training.zarr"}, shardfs.Options{BatchSize: 64})
	if err != nil {
		t.Fatal(err)
	}
	if err := fstest.TestFS(files, "acts/toy/0.npy", "arrays/data/X.npy", "batches/data/ordered/000000/y.npy"); err != nil {
		t.Error(err)
	}
	if err := files.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := fs.ReadFile(files, "acts/toy/1.npy"); !errors.Is(err, shardfs.ErrUnavailable) {
		t.Errorf("after Close: %v", err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []shardfs.Options{{CacheSize: -1}, {Tier: "p3"}, {Kind: "tables"}, {Where: []string{"nbas <"}}, {Datasets: []string{"none"}}} {
		if _, err := shardfs.Open(t.Context(), []string{"testdata/store"}, opts); err == nil {
			t.Errorf("%+v is accepted", opts)
		}
	}
}
