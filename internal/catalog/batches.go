package catalog

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views/batches"
)

// addStore adds a source of calculations. Such sources merge, so their view is
// made when all are known. Those of one name also share their batches.
func (c *Catalog) addStore(name string, top *survey.Folder) (*tree.View, error) {
	if i := slices.IndexFunc(c.stores, func(s batches.Store) bool { return s.Name == name }); i >= 0 {
		c.stores[i].Sources = append(c.stores[i].Sources, top.Path)
	} else {
		c.stores = append(c.stores, batches.Store{Name: name, Sources: []source.Path{top.Path}})
	}
	return nil, c.Store.Add(top)
}

// withBatches adds the stores' batches to the view of the calculations. Where a
// source of arrays has a store's name, the arrays keep it.
func (c *Catalog) withBatches(whole *tree.View) (*tree.View, error) {
	taken := make(map[string]bool)
	for _, view := range c.views {
		if view != nil {
			for _, graft := range view.Grafts {
				taken[graft.Path] = true
			}
		}
	}
	for i, store := range c.stores {
		name := filename.Free(store.Name, func(name string) bool { return taken["batches/"+name] })
		if name != store.Name {
			c.Log.Warn("renamed the batches of a store, since their name is taken; NAME=PATH sets another", "source", store.Sources[0].String(), "name", name)
		}
		c.stores[i].Name, taken["batches/"+name] = name, true
	}
	cut, err := batches.OfCalculations(c.Store, c.calcOptions(), c.stores, c.opts.Batches)
	if err != nil {
		return nil, err
	}
	return tree.Join(whole, cut), nil
}
