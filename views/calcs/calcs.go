// Package calcs serves a calculation store as /p1, /p2 and /tables.
package calcs

import (
	"path"
	"sync"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
)

// Options shape the tree.
type Options struct {
	// Tiers are those to serve.
	Tiers []string
	// Selection is the calculations to serve; nil for all.
	Selection omol.Selection
	// Only keeps the files of a calculation that match one of these globs, or
	// lie in a folder that does; nil keeps all.
	Only []string
	// With names the files on request to add. Names outside [Extras] are ignored.
	With []string
}

type view struct {
	Options
	log     *omission.Log
	store   *omol.Store
	shown   map[string]bool // paths of the datasets on the way to a selected one
	layouts sync.Map        // folderKey to *folder
}

// New returns the view of a store.
func New(log *omission.Log, store *omol.Store, opts Options) (*tree.View, error) {
	v := &view{Options: opts, log: log, store: store, shown: make(map[string]bool)}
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
		return store.EachListing(opts.Selection, opts.Tiers, func(*omol.Dataset, *omol.Listing) error { return nil })
	}
	return &tree.View{Grafts: grafts, Summarise: v.summarise, Scan: scan}, nil
}
