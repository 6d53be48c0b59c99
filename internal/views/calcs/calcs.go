// Package calcs serves a calculation store as /p1, /p2 and /tables.
package calcs

import (
	"path"
	"sync"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
)

// Options shape the tree. Fields tagged shapes:"no" only choose which files exist. The
// others can change a file's content, so they are part of every calculation's version.
type Options struct {
	// Tiers are those to serve.
	Tiers []string `shapes:"no"`
	// Selection is the calculations to serve; nil for all.
	Selection calc.Selection `shapes:"no"`
	// Only keeps the files of a calculation that match one of these globs, or
	// lie in a folder that does; nil keeps all.
	Only []string `shapes:"no"`
	// With names the optional files to add. Names outside [derive.Extras] are ignored.
	With []string `shapes:"no"`
	// Float32 rounds the square matrices over basis functions to f4.
	Float32 bool
}

// Unfiltered returns the options under which a calculation has every file that it can have.
func (o Options) Unfiltered() Options {
	o.Only, o.With = nil, derive.Extras()
	return o
}

type view struct {
	Options
	shape   source.Inputs // of the options
	log     *omission.Log
	store   *calc.Store
	shown   map[string]bool // paths of the selected datasets and of their ancestors
	layouts sync.Map        // *calc.Layout to *folder
	// unfiltered is the view with every file that a calculation can have.
	unfiltered *view
}

// New returns the view of a store.
func New(log *omission.Log, store *calc.Store, opts Options) (*tree.View, error) {
	v := &view{Options: opts, shape: source.Shape(opts), log: log, store: store, shown: make(map[string]bool)}
	v.unfiltered = &view{Options: opts.Unfiltered()}
	for dataset := range opts.Selection {
		for p := dataset.TreePath(); p != "."; p = path.Dir(p) {
			v.shown[p] = true
		}
	}
	var grafts []tree.Graft
	for _, tier := range opts.Tiers {
		root := store.Tier(tier)
		grafts = append(grafts,
			tree.Graft{Path: tier, Node: v.datasetDir(root, v.calculations, true)},
			tree.Graft{Path: "tables/" + tier, Node: v.datasetDir(root, v.tables, false)})
	}
	scan := func() error {
		return store.EachListing(opts.Selection, opts.Tiers, func(*calc.Dataset, *calc.Listing) error { return nil })
	}
	return &tree.View{Grafts: grafts, Summarise: v.summarise, Scan: scan}, nil
}
