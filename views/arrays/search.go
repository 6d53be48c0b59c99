package arrays

import (
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// Limits on the search of a plain folder, which may be someone's home, or hold
// a cycle of links.
const (
	maxSearchDepth   = 8
	maxSearchFolders = 2000
)

var metadataNames = []string{"zarr.json", ".zarray", ".zgroup"}

// leadsToZarr reports whether there is Zarr metadata below dir. It looks at the
// nearest folders first, and passes over those that are hidden or unreadable.
func leadsToZarr(files *source.Pool, dir string) bool {
	level, budget := []string{dir}, maxSearchFolders
	for range maxSearchDepth {
		below := make([][]string, len(level))
		_ = parallel.For(len(level), parallel.IO, func(i int) error { // the task never fails
			below[i] = visibleFolders(files, level[i])
			return nil
		})
		level = slices.Concat(below...)
		level = level[:min(len(level), budget)]
		if budget -= len(level); anyHasMetadata(files, level) {
			return true
		}
	}
	return false
}

func visibleFolders(files *source.Pool, dir string) (folders []string) {
	entries, _ := files.List(dir)
	for _, entry := range entries {
		if entry.IsDir && !strings.HasPrefix(entry.Name, ".") && len(folders) < maxSearchFolders {
			folders = append(folders, filepath.Join(dir, entry.Name))
		}
	}
	return folders
}

// anyHasMetadata asks by name, since an array's folder may be too large to list.
func anyHasMetadata(files *source.Pool, dirs []string) bool {
	var found atomic.Bool
	_ = parallel.For(len(dirs), parallel.IO, func(i int) error { // the task never fails
		for _, name := range metadataNames {
			if found.Load() {
				break
			}
			if _, err := files.Stat(filepath.Join(dirs[i], name)); err == nil {
				found.Store(true)
			}
		}
		return nil
	})
	return found.Load()
}
