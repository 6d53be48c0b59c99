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
	folderName       = "arrays/"
	arraySuffix      = ".npy"
	groupAttributes  = "attrs.json"
	attributesSuffix = "." + groupAttributes
)

// Decoded is the name by which --with asks for decoded forms.
const Decoded = "decoded"

// Options shape the view.
type Options struct {
	// Decoded adds NAME.decoded.npy wherever the stored values are an encoding of
	// others, such as a sparse matrix or scaled integers.
	Decoded bool
}

func (o Options) hierarchy(log *omission.Log) hierarchy {
	if o.Decoded {
		return hierarchy{log, servedForms}
	}
	return hierarchy{log, noForms}
}

// Open returns the view of the Zarr array, Zarr group, HDF5 file or folder of
// them at top. A group is read when it is entered.
func Open(log *omission.Log, name string, top *survey.Folder, opts Options) (*tree.View, error) {
	root, err := openRoot(log, top)
	if errors.Is(err, errors.ErrUnsupported) {
		return &tree.View{Summarise: func() ([]tree.Summary, error) { return nil, nil }}, log.LeaveOut(aMember, err)
	}
	if err != nil {
		return nil, err
	}
	h := opts.hierarchy(log)
	view := &tree.View{
		Summarise: func() ([]tree.Summary, error) { return h.summarise(name, root) },
		Scan:      func() error { return h.walkSource(name, root, h.check) },
	}
	tops, err := h.tops(name, root)
	if err != nil {
		return nil, err
	}
	for _, m := range tops {
		entries := h.entriesOf(nil, m.node)
		for _, suffix := range allSuffixes {
			if load := entries[suffix]; load != nil {
				entry, err := load()
				if err != nil {
					return nil, err
				}
				view.Grafts = append(view.Grafts, tree.Graft{Path: folderName + m.name + suffix, Node: entry})
			}
		}
	}
	return view, nil
}

type namedNode struct {
	name string
	node node
}

// tops returns the root of a source, and its decoded form if it has one.
func (h hierarchy) tops(name string, root node) ([]namedNode, error) {
	tops := []namedNode{{name: name, node: root}}
	if h.forms == noForms {
		return tops, nil
	}
	form, err := h.formOf(newDecoder(nil), name, root)
	if form != nil {
		tops = append(tops, namedNode{name: name + decodedSuffix, node: form})
	}
	return tops, err
}

// check returns the error that reading a node's metadata would give.
func (h hierarchy) check(_ string, n node) (err error) {
	if d, isDamaged := n.(damaged); isDamaged {
		return h.LeaveOut(aMember, d.cause)
	}
	if n.hasAttributes() {
		_, _, err = n.attributes()
	}
	return err
}
