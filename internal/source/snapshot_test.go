package source_test

import (
	"errors"
	"os"
	"testing"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func TestAMissingFolderHasNoSnapshot(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.Mkdir(dir+"/empty", 0o755), os.Symlink("nowhere", dir+"/dangling")); err != nil {
		t.Fatal(err)
	}
	root := sourcetest.Open(t, dir, 1<<20)
	for name, want := range map[string]error{"empty": nil, "gone": source.ErrStale, "dangling": source.ErrNotFetched} {
		if _, err := source.TakeSnapshot(root.Join(name), source.MaxSnapshotFiles); !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", name, err, want)
		}
	}
}
