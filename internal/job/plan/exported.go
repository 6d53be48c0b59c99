package plan

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/shardfs/shardfs/internal/format/record"
)

// WalkExport visits everything in the [record.TopFolders] of dir, with paths relative to
// dir. It skips the rest of dir, which is the user's and may be very large.
func WalkExport(dir string, visit func(at string, entry fs.DirEntry) error) error {
	for _, top := range record.TopFolders {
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
