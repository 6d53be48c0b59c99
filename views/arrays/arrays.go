// Package arrays serves every array of a Zarr hierarchy or an HDF5 file as a
// .npy file, with its attributes in a .json file beside it.
package arrays

import (
	"errors"

	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
)

const (
	arraySuffix      = ".npy"
	groupAttributes  = "attrs.json"
	attributesSuffix = "." + groupAttributes
)

// Open returns the view of the Zarr array, Zarr group, folder of them or HDF5
// file at top. A group is read when it is entered.
func Open(log *omission.Log, name string, top *survey.Folder) (*tree.View, error) {
	root, err := openRoot(log, top)
	if errors.Is(err, errors.ErrUnsupported) {
		return &tree.View{Summarise: func(tree.Progress) ([]tree.Summary, error) { return nil, nil }}, log.LeaveOut(aMember, err)
	}
	if err != nil {
		return nil, err
	}
	place := "arrays/" + name
	view := &tree.View{
		Summarise: func(tree.Progress) ([]tree.Summary, error) { return summarise(log, place, root) },
		Scan:      func() error { return walk(log, place, root, nil, readAttributes) },
	}
	if g, isGroup := root.(group); isGroup {
		view.Grafts = []tree.Graft{{Path: place, Node: groupFolder(log, []group{g})}}
		return view, nil
	}
	entries := entriesOf(log, nil, root)
	for _, suffix := range allSuffixes {
		if load := entries[suffix]; load != nil {
			file, err := load()
			if err != nil {
				return nil, err
			}
			view.Grafts = append(view.Grafts, tree.Graft{Path: place + suffix, Node: file})
		}
	}
	return view, nil
}

// readAttributes brings to light the attributes that are left out.
func readAttributes(_ string, n node) (err error) {
	if n.hasAttributes() {
		_, _, err = n.attributes()
	}
	return err
}
