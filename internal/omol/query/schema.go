package query

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/omol"
)

// A Schema finds columns by name among all shards of some tiers, which need
// not have the same ones.
type Schema struct {
	store *omol.Store
	tiers []string
}

// NewSchema returns the schema of the tiers.
func NewSchema(store *omol.Store, tiers []string) Schema { return Schema{store, tiers} }

// Column returns the column of that name, or a [Mistake] that offers the nearest.
func (s Schema) Column(name string) (*omol.Column, error) {
	var known []string
	for layout := range s.store.Layouts(s.tiers...) {
		if column := layout.Column(name); column != nil {
			return column, nil
		}
		for _, column := range slices.Concat(layout.Columns, omol.DerivedColumns) {
			known = append(known, column.Name)
		}
	}
	if known == nil {
		return nil, errors.New("there is no readable shard to select from")
	}
	return nil, Mistakef("there is no column %q%s", name, nearest.Hint(name, known))
}

// Columns returns every column of scalars.json that any shard has.
func (s Schema) Columns() []*omol.Column {
	var columns []*omol.Column
	seen := make(map[string]bool)
	for layout := range s.store.Layouts(s.tiers...) {
		for _, column := range layout.Columns {
			if !seen[column.Name] {
				columns, seen[column.Name] = append(columns, column), true
			}
		}
	}
	return columns
}
