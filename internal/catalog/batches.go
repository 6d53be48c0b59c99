package catalog

import (
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
)

// withBatches adds the stores' batches to the view of the calculations.
func (c *Catalog) withBatches(whole *tree.View) (*tree.View, error) {
	cut, err := batches.OfCalculations(c.Store, c.calcOptions(), c.stores, c.opts.Batches)
	if err != nil {
		return nil, err
	}
	return tree.Join(whole, cut), nil
}

// separateBatches renames batches whose path would overlap that of others, since all
// kinds of source share /batches. It adds a "~" to the later name. Arrays come
// first, and calculations last.
func (c *Catalog) separateBatches() {
	var ofArrays, others []*tree.View
	for i, view := range c.views {
		if c.Sources[i].Kind == "arrays" {
			ofArrays = append(ofArrays, view)
		} else {
			others = append(others, view)
		}
	}
	var taken []string
	for _, view := range slices.Concat(ofArrays, others, []*tree.View{c.calcs}) {
		for i := 0; view != nil && i < len(view.Grafts); i++ {
			at, isBatches := strings.CutPrefix(view.Grafts[i].Path, "batches/")
			if !isBatches {
				continue
			}
			top, rest, _ := strings.Cut(at, "/")
			free := path.Join(filename.Free(top, func(top string) bool { return filename.OverlapsAny(taken, path.Join(top, rest)) }), rest)
			if free != at {
				c.Log.Warn("renamed some batches, since their name is taken", "name", at, "to", free)
				view.Move(i, "batches/"+free)
			}
			taken = append(taken, free)
		}
	}
}
