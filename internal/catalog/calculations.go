package catalog

import (
	"cmp"
	"slices"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/loose"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
)

// addStore adds a Zarr store, or loose calculations that are laid out in tiers.
func (c *Catalog) addStore(s Source, top *survey.Folder) (*tree.View, error) {
	if isLoose, err := loose.FillsTiers(top); err != nil {
		return nil, err
	} else if isLoose {
		return c.addLoose(s, top)
	}
	tiers, err := omol.Open(c.Store, top)
	c.addFact("format", cmp.Or(max(tiers[calc.Tiers[0]].Format, tiers[calc.Tiers[1]].Format), "OMol25 store"))
	return nil, cmp.Or(err, c.addCalculations(s, top, tiers))
}

func (c *Catalog) addLoose(s Source, top *survey.Folder) (*tree.View, error) {
	opts := loose.Options{Name: s.datasetName(top), IsNamed: s.named && s.prefix == "", CheckWhole: c.opts.CheckWhole}
	found, err := loose.Open(c.Store, top, opts)
	if found.IsExport {
		c.addFact("format", "export")
	} else {
		c.addFact("format", "loose calculations")
	}
	if found.IsBareExport {
		c.BareExports = append(c.BareExports, s.Path)
	}
	return nil, cmp.Or(err, c.addCalculations(s, top, found.Tiers))
}

// addCalculations adds the tiers of a source to the store. All sources of
// calculations are merged into one view, which is built when all are known. Sources
// with the same name also share their batches.
func (c *Catalog) addCalculations(s Source, top *survey.Folder, tiers map[string]calc.Folder) error {
	if i := slices.IndexFunc(c.stores, func(other batches.Store) bool { return other.Name == s.Name }); i >= 0 {
		c.stores[i].Sources = append(c.stores[i].Sources, top.Path)
	} else {
		c.stores = append(c.stores, batches.Store{Name: s.Name, Sources: []source.Path{top.Path}})
	}
	for tier, folder := range tiers {
		tiers[tier] = folder.Below(calc.SplitPath(s.prefix)...)
	}
	return c.Store.Add(tiers)
}
