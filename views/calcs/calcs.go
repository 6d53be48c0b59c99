// Package calcs serves a calculation store as /p1, /p2 and /tables.
package calcs

import (
	"path"
	"slices"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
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
			tree.Graft{Path: tier, Node: v.datasetDir(root, v.calculations)},
			tree.Graft{Path: "tables/" + tier, Node: v.datasetDir(root, v.tables)})
	}
	scan := func() error {
		return store.EachListing(opts.Selection, opts.Tiers, func(*omol.Dataset, *omol.Listing) error { return nil })
	}
	return &tree.View{Grafts: grafts, Summarise: v.summarise, Scan: scan}, nil
}

// A datasetDir lists the datasets nested in one, then its own content. Only
// the latter needs the dataset's index.
type datasetDir struct {
	modTime time.Time
	nested  func() (*tree.Folder, error)
	content func() (views.Dir, error)
}

func (v *view) datasetDir(d *omol.Dataset, content func(*omol.Dataset, *omol.Listing) views.Dir) *datasetDir {
	return &datasetDir{
		modTime: d.ModTime(),
		nested: parallel.Once(func() (*tree.Folder, error) {
			children, err := d.Children()
			folder := tree.NewFolder(d.ModTime())
			for _, child := range children {
				if v.Selection == nil || v.shown[child.TreePath()] {
					folder.Add(child.Name(), v.datasetDir(child, content))
				}
			}
			return folder, err
		}),
		content: parallel.Once(func() (views.Dir, error) {
			listing, err := v.Selection.Listing(d)
			if err != nil {
				return nil, err
			}
			return content(d, listing), nil
		}),
	}
}

func (d *datasetDir) ModTime() time.Time { return d.modTime }

// own returns the dataset's own content, and the position at which it starts.
func (d *datasetDir) own() (dir views.Dir, first int, err error) {
	nested, err := d.nested()
	if err != nil {
		return nil, 0, err
	}
	first, _ = nested.Len()
	dir, err = d.content()
	return dir, first, err
}

// part returns the directory that has position i, and the first position in it.
func (d *datasetDir) part(i int) (dir views.Dir, first int, err error) {
	nested, err := d.nested()
	if err != nil {
		return nil, 0, err
	}
	if n, _ := nested.Len(); i < n {
		return nested, 0, nil
	}
	return d.own()
}

func (d *datasetDir) Len() (int, error) {
	content, first, err := d.own()
	if err != nil {
		return 0, err
	}
	n, err := content.Len()
	return first + n, err
}

func (d *datasetDir) Entry(i int) (views.Entry, bool) {
	dir, first, err := d.part(i)
	if err != nil {
		return views.Entry{}, false
	}
	return dir.Entry(i - first)
}

func (d *datasetDir) Find(name string) (int, error) {
	nested, err := d.nested()
	if err != nil {
		return 0, err
	}
	if i, err := nested.Find(name); err == nil {
		return i, nil
	}
	content, first, err := d.own()
	if err != nil {
		return 0, err
	}
	i, err := content.Find(name)
	return first + i, err
}

func (d *datasetDir) Child(i int) (views.Node, error) {
	dir, first, err := d.part(i)
	if err != nil {
		return nil, err
	}
	return dir.Child(i - first)
}

// Groups implements [tree.Grouped]: a shard's calculations belong together.
func (d *datasetDir) Groups() ([]tree.Group, error) {
	content, first, err := d.own()
	calcs, ok := content.(*calculations)
	if !ok {
		return nil, err
	}
	var groups []tree.Group
	for _, run := range calcs.listing.Runs(0, calcs.listing.Len()) {
		start := first + run.From
		groups = append(groups, tree.Group{
			From: start, To: start + run.Len(),
			Sizes: func() ([]int64, error) { return roughSizes(run) },
			Measure: func(from, to int) ([]tree.Measured, error) {
				return calcs.view.files(run.Shard.Layout).measure(run.Part(from-start, to-start), "", func(*entry) bool { return true })
			},
		})
	}
	return groups, nil
}

// roughSizes estimates the bytes of each calculation by one matrix.
func roughSizes(run omol.Run) ([]int64, error) {
	layout := run.Shard.Layout
	nbas := layout.Column("nbas")
	if len(layout.Spins) == 0 || nbas == nil || nbas.Kind != omol.Int || run.Shard.Lacks(nbas) {
		return make([]int64, run.To-run.From), nil
	}
	values, err := run.Values(nbas)
	sizes := slices.Clone(values.Ints)
	for i, n := range sizes {
		n = min(max(n, 0), omol.MaxBasis)
		sizes[i] = 8 * n * n
	}
	return sizes, err
}
