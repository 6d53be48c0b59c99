package plan

import (
	"errors"
	"io/fs"
	"os"
)

// TopFolders are all that the root of a tree can hold.
var TopFolders = []string{"p1", "p2", "tables", "acts", "arrays", "batches", "features", "cells"}

// WalkExport visits all that is in the TopFolders of dir, by its path below dir.
// The rest of dir is the user's, and may be any size.
func WalkExport(dir string, visit func(at string, entry fs.DirEntry) error) error {
	for _, top := range TopFolders {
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
