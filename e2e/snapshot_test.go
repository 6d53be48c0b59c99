package e2e

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/shardfs/shardfs/internal/format/record"
)

// A snapshot has a digest of each file below a folder, by its path.
type snapshot map[string][sha256.Size]byte

// takeSnapshot also returns the errors of what it cannot read. It leaves out the
// record of an export, which differs from run to run.
func takeSnapshot(root string) (snapshot, map[string]error) {
	files, failures := make(snapshot), make(map[string]error)
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == record.Folder {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() {
			var data []byte
			if data, err = os.ReadFile(filepath.Join(root, path)); err == nil {
				files[path] = sha256.Sum256(data)
			}
		}
		if err != nil {
			failures[path] = err
		}
		return nil
	})
	return files, failures
}

func snapshotOf(t testing.TB, root string) snapshot {
	t.Helper()
	files, failures := takeSnapshot(root)
	if len(failures) > 0 || len(files) == 0 {
		t.Fatalf("%s has %d files, and these errors: %v", root, len(files), failures)
	}
	return files
}

func (got snapshot) mustEqual(t testing.TB, want snapshot) {
	t.Helper()
	all := maps.Clone(got)
	maps.Copy(all, want)
	for path := range all {
		if got[path] != want[path] {
			t.Fatalf("%s differs, or is on one side only (%d files, want %d)", path, len(got), len(want))
		}
	}
}
