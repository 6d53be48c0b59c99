package plan

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/format/sumlist"
)

// WalkExport visits all that is in the [catalog.TopFolders] of dir, by its path below dir.
// The rest of dir is the user's, and may be any size.
func WalkExport(dir string, visit func(at string, entry fs.DirEntry) error) error {
	for _, top := range catalog.TopFolders {
		err := fs.WalkDir(os.DirFS(dir), top, func(at string, entry fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil {
				return err
			}
			return visit(at, entry)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// IsExport reports whether dir has the lists of an export. A source may come
// with a list of its own, which names other folders or the files of a shard.
func IsExport(dir string) bool {
	parts, _ := sumlist.Find(dir) // what cannot be read here is reported as a source
	for _, part := range parts {
		for entry, err := range sumlist.Read(filepath.Join(dir, sumlist.Name(part))) {
			if err == nil {
				top, _, _ := strings.Cut(entry.Path, "/")
				inShard := (top == "p1" || top == "p2") && strings.Contains(entry.Path, ".zarr/")
				return slices.Contains(catalog.TopFolders, top) && !inShard
			}
		}
	}
	return false
}

// Unlisted returns the files in the exported folders of dir that are not among
// listed. Hidden files do not count.
func Unlisted(dir string, listed map[string]bool) (paths []string, err error) {
	err = WalkExport(dir, func(at string, entry fs.DirEntry) error {
		if !listed[at] && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, at)
		}
		return nil
	})
	return paths, err
}
