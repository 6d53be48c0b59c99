package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc"
)

// A Schema finds columns by name among all shards of some tiers, which need
// not have the same ones.
type Schema struct {
	store *calc.Store
	tiers []string
}

// NewSchema returns the schema of the tiers.
func NewSchema(store *calc.Store, tiers []string) Schema { return Schema{store, tiers} }

// Column returns the column of that name, or a [Mistake] that suggests the most
// similar name.
func (s Schema) Column(name string) (*calc.Column, error) {
	column, _, err := s.find(name)
	return column, err
}

// find is like Column, but also returns the first tier that has the column.
func (s Schema) find(name string) (column *calc.Column, tier string, err error) {
	var known []string
	// A column that is null so far is only a fallback, since later values decide its type.
	var null *calc.Column
	var nullTier string
	for _, tier := range s.tiers {
		for listing, err := range s.store.Indexed(tier) {
			var layouts []*calc.Layout
			if err == nil {
				layouts, err = listing.Layouts()
			}
			if err != nil && null != nil {
				continue // the error comes up again when the column is read there
			}
			if err != nil {
				return nil, "", fmt.Errorf("no shard that can be read has the column %q: %w", name, err)
			}
			if len(layouts) == 0 {
				continue
			}
			union := calc.Union(layouts)
			switch column := union.Column(name); {
			case column == nil:
			case column.IsNull:
				null, nullTier = column, cmp.Or(nullTier, tier)
			default:
				return column, tier, nil
			}
			for _, column := range slices.Concat(union.Columns, calc.DerivedColumns) {
				known = append(known, column.Name)
			}
		}
	}
	if null != nil {
		return null, nullTier, nil
	}
	if known == nil {
		return nil, "", errors.New("there is no readable shard to select from")
	}
	return nil, "", unknownColumn(name, known)
}

func unknownColumn(name string, known []string) error {
	switch {
	case name == "True" || name == "False":
		return Mistakef("there is no column %q; write %s", name, strings.ToLower(name))
	case nearest.IsClose(name, nearest.Name(name, known)):
		return Mistakef("there is no column %q%s", name, nearest.Hint(name, known))
	default:
		columns := "`shardfs info` lists them"
		known = slices.Compact(slices.Sorted(slices.Values(known)))
		if len(known) <= maxNamed {
			columns = "Here they are " + strings.Join(known, ", ")
		}
		return Mistakef("there is no column %q: no calculation was saved with it, and text goes in quotes. The columns are the keys of a calculation's scalars.json. %s", name, columns)
	}
}

// Columns returns every column of scalars.json that any shard has, except for
// those that some shard lacks because it was only partly downloaded.
func (s Schema) Columns() ([]*calc.Column, error) {
	var all []*calc.Layout
	var listings []*calc.Listing
	for listing, err := range s.store.Indexed(s.tiers...) {
		var layouts []*calc.Layout
		if err == nil {
			layouts, err = listing.Layouts()
		}
		if err != nil {
			return nil, err
		}
		all, listings = append(all, layouts...), append(listings, listing)
	}
	return slices.DeleteFunc(slices.Clone(calc.Union(all).Columns), func(c *calc.Column) bool {
		return slices.ContainsFunc(listings, func(l *calc.Listing) bool { return l.Lacks(c) })
	}), nil
}
