package atomicfile

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAbandonedFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(tempName(filepath.Join(dir, "killed")), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	release, err := Mark(dir)
	if err != nil {
		t.Fatal(err)
	}
	err = Write(filepath.Join(dir, "live"), Options{Mode: 0o644}, func(io.Writer) error {
		entries, err := os.ReadDir(dir)
		if len(entries) != 3 {
			t.Errorf("the folder has %v", entries)
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			removed, err := RemoveIfAbandoned(path)
			if want := path == tempName(filepath.Join(dir, "killed")); err != nil || removed != want || !IsTemp(entry.Name()) {
				t.Errorf("%s: removed is %v, %v", entry.Name(), removed, err)
			}
		}
		return err
	})
	if err != nil || release() != nil {
		t.Fatal(err)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 || IsTemp(entries[0].Name()) {
		t.Errorf("left %v, %v", entries, err)
	}
}
