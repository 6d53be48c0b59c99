package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/acts"
)

// An activationCache is an opened cache and a placeholder for its view. The view is
// built when all sources are known, since the meaning of a name given to --dataset
// depends on them all.
type activationCache struct {
	*acts.Cache
	view *tree.View
}

// openActivations opens an activation cache, and returns an empty view that
// [Catalog.viewActivations] fills in later. An export has the same files as a cache,
// so it first checks that top is not part of an unfinished export.
func (c *Catalog) openActivations(_ Source, top *survey.Folder) (*tree.View, error) {
	dir := top.Path
	if top.Parent != nil && top.Parent.HasFolder(record.Folder) {
		dir = top.Parent.Path
	}
	if !top.IsRemote() || dir != top.Path {
		if cause := record.CheckAround(dir, "acts"); cause != nil {
			if err := c.Log.LeaveOut("this check", cause); err != nil {
				return nil, err
			}
		}
	}
	opened, err := acts.Open(c.Log, top)
	view := new(tree.View)
	c.caches = append(c.caches, activationCache{opened, view})
	return view, err
}

func (c *Catalog) viewActivations() (err error) {
	if c.chosenActivations, err = c.divideDatasets(); err != nil {
		return err
	}
	for _, cache := range c.caches {
		view, err := cache.View(acts.Options{Datasets: c.chosenActivations, Batches: c.opts.Batches})
		if err != nil {
			return err
		}
		*cache.view = *view
	}
	return nil
}

// divideDatasets divides the names given to --dataset between the two kinds of
// source that have datasets. It returns those that an activation cache has, and
// leaves in the query those that a store has. A kind that gets none of the names is
// served whole.
func (c *Catalog) divideDatasets() (ofCaches []string, unread error) {
	q := &c.opts.Query
	if c.caches == nil || q.Datasets == nil || c.opts.OneTier {
		return nil, nil
	}
	var known, ofStores []string
	for _, cache := range c.caches {
		names, err := cache.Datasets()
		known, unread = append(known, names...), cmp.Or(unread, err)
	}
	for _, name := range q.Datasets {
		inCache := slices.Contains(known, strings.Trim(name, "/"))
		inStore, others := query.HasDataset(c.Store, name)
		if !inCache && !inStore {
			return nil, cmp.Or(unread, query.Mistakef("there is no dataset %q%s", name, nearest.Hint(name, slices.Concat(known, others))))
		}
		if inCache {
			ofCaches = append(ofCaches, strings.Trim(name, "/"))
		}
		if inStore {
			ofStores = append(ofStores, name)
		}
	}
	if ofCaches == nil {
		c.Log.Warn("--dataset names no dataset of an activation cache, so all of its shards are served")
	} else if ofStores == nil && c.stores != nil {
		c.Log.Warn("--dataset names no dataset of calculations, so all of them are served")
	}
	q.Datasets = ofStores
	return ofCaches, nil
}
