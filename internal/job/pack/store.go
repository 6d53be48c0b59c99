package pack

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/manifest"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A StoreReader makes datasets to pack of those of a store.
type StoreReader struct {
	Log *omission.Log

	templates Templates
	leftOut   sync.Map // names of arrays that are not packed
}

// A sourceShard is a shard that calculations are taken from.
type sourceShard struct {
	*omol.StoredShard
	template *Template
	labels   [][]pyjson.Raw // by the template's Labels, then by row
}

// Dataset returns the calculations that a listing has of a dataset.
func (r *StoreReader) Dataset(d *omol.Dataset, listing *omol.Listing) *Dataset {
	runs, owner := listing.Runs(0, listing.Len()), cache.NewOwner()
	return &Dataset{Path: d.Path, Source: d.Source(), Len: listing.Len(), Open: func(i int) (*Calculation, error) {
		calc := listing.Calc(i)
		key := cache.Key{Owner: owner, Part: int64(sort.Search(len(runs), func(k int) bool { return runs[k].To > i }))}
		from, err := cache.Value(calc.Shard.Cache(), key, func() (*sourceShard, int, error) { return r.open(calc.Shard) })
		if err != nil {
			return nil, err
		}
		c := &Calculation{Name: listing.Name(i), Template: from.template, Read: from.Reader(calc.Row), Version: from.Version + " " + strconv.Itoa(calc.Row)}
		for _, values := range from.labels {
			// Without the copy, one label would keep all its shard's attributes in memory.
			c.Labels = append(c.Labels, pyjson.Raw(strings.Clone(string(values[calc.Row]))))
		}
		if c.Rows, err = from.Rows(calc.Row); err != nil {
			return nil, err
		}
		c.Inputs, err = from.Inputs(calc.Row)
		return c, err
	}}
}

// open sorts a shard's attributes into labels and shared ones. An unknown
// attribute counts as a label if it is a list with a value for each calculation.
func (r *StoreReader) open(s *omol.Shard) (shard *sourceShard, size int, err error) {
	stored, err := s.Stored()
	if err != nil {
		return nil, 0, err
	}
	for _, name := range stored.Others {
		if _, known := r.leftOut.Load(name); known {
			continue
		}
		cause := fmt.Errorf("%s: packing %q is an %w, since nothing says which calculation its rows belong to", s.Dir(), name, errors.ErrUnsupported)
		if err := r.Log.LeaveOut("such arrays and files", cause); err != nil {
			return nil, 0, err
		}
		r.leftOut.Store(name, true)
	}
	t, lists := Template{Arrays: stored.Arrays}, make(map[string][]pyjson.Raw)
	for _, m := range stored.Attributes {
		size += len(m.Value)
		switch values, isList := m.Value.Elements(); {
		case m.Key == omol.CountAttribute || m.Key == manifest.MarkAttribute:
		case isList && len(values) == s.Len() && !omol.IsSchemaAttribute(m.Key):
			const stringSize = 16
			lists[m.Key], size = values, size+stringSize*len(values)
			if !slices.Contains(omol.LabelAttributes, m.Key) {
				t.Labels = append(t.Labels, m.Key)
			}
		default:
			t.Shared = append(t.Shared, pyjson.RawMember{Key: m.Key, Value: pyjson.Raw(strings.Clone(string(m.Value)))})
		}
	}
	slices.Sort(t.Labels)
	t.Labels = slices.Concat(omol.LabelAttributes, t.Labels)
	shard = &sourceShard{StoredShard: stored, template: r.templates.Get(t)}
	for _, name := range t.Labels {
		if lists[name] == nil { // Go's decoder has taken another spelling for it
			return nil, 0, s.Damaged("zarr.json", "has no attribute %s", name)
		}
		shard.labels = append(shard.labels, lists[name])
	}
	const arraySize = 128
	return shard, size + arraySize*len(stored.Arrays), nil
}
