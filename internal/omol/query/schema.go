package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
	column, _, err := s.find(name)
	return column, err
}

// find also returns the first tier that has the column.
func (s Schema) find(name string) (column *omol.Column, tier string, err error) {
	var known []string
	for _, tier := range s.tiers {
		for listing, err := range s.store.Indexed(tier) {
			if err != nil {
				return nil, "", fmt.Errorf("no shard that can be read has the column %q: %w", name, err)
			}
			for _, layout := range listing.Layouts() {
				if column := layout.Column(name); column != nil {
					return column, tier, nil
				}
				for _, column := range slices.Concat(layout.Columns, omol.DerivedColumns) {
					known = append(known, column.Name)
				}
			}
		}
	}
	if known == nil {
		return nil, "", errors.New("there is no readable shard to select from")
	}
	return nil, "", unknownColumn(name, known)
}

func unknownColumn(name string, known []string) error {
	switch guess := nearest.Name(name, known); {
	case name == "True" || name == "False":
		return Mistakef("there is no column %q; write %s", name, strings.ToLower(name))
	case nearest.IsClose(name, guess):
		return Mistakef("there is no column %q%s", name, nearest.Hint(name, known))
	default:
		return Mistakef("there is no column %q, and the nearest is %q. The columns are the keys of a calculation's scalars.json, and text goes in quotes", name, guess)
	}
}

// Columns returns every column of scalars.json that any shard has, except for
// those that some shard lacks because it was only partly downloaded.
func (s Schema) Columns() ([]*omol.Column, error) {
	var columns []*omol.Column
	lacking := make(map[string]bool)
	for listing, err := range s.store.Indexed(s.tiers...) {
		if err != nil {
			return nil, err
		}
		for _, layout := range listing.Layouts() {
			for _, column := range layout.Columns {
				before, seen := lacking[column.Name]
				if lacking[column.Name] = before || listing.Lacks(column); !seen {
					columns = append(columns, column)
				}
			}
		}
	}
	return slices.DeleteFunc(columns, func(c *omol.Column) bool { return lacking[c.Name] }), nil
}
