package pack

import (
	"log/slog"
	"path/filepath"

	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// An Outline is a store of calculations that keeps only their scalars and atoms.
// Queries run on stores, so this is how one chooses among those of an export.
type Outline struct {
	shards    map[string]*shard   // by folder
	originals map[string]*Dataset // by path
}

// WriteOutline writes the outline of some datasets into an empty folder.
func WriteOutline(datasets []*Dataset, to, tier string) (*Outline, error) {
	o := &Outline{shards: make(map[string]*shard), originals: make(map[string]*Dataset)}
	var reduced []*Dataset
	for _, d := range datasets {
		outline := *d
		outline.Open = func(i int) (*Calculation, error) {
			c, err := d.Open(i)
			for k := 0; err == nil && k < len(c.Rows); k++ {
				if offsets := c.Template.Arrays[k].Offsets; offsets != "" && offsets != "atom_offsets" {
					c.Rows[k] = 0
				}
			}
			if err == nil {
				c.Computed = nil
			}
			return c, err
		}
		reduced, o.originals[d.Path] = append(reduced, &outline), d
	}
	log := omission.NewLog(slog.New(slog.DiscardHandler)) // packing them will give the same warnings
	shards, err := planShards(reduced, DefaultShardSize, log.Logger)
	if err != nil {
		return nil, err
	}
	for _, s := range shards {
		o.shards[filepath.Join(to, tier, s.Path)] = s
	}
	_, err = run(shards, Options{To: to, Tier: tier, Part: plan.Part{Count: 1}, Log: log})
	if causes := log.Causes(); err == nil && causes != nil {
		err = causes[0]
	}
	return o, err
}

// Narrow returns the calculations that a listing has of one of the outline's datasets.
func (o *Outline) Narrow(d *omol.Dataset, listing *omol.Listing) *Dataset {
	original := o.originals[d.Path]
	return &Dataset{Path: d.Path, Source: original.Source, Len: listing.Len(), Open: func(i int) (*Calculation, error) {
		calc := listing.Calc(i)
		return original.Open(o.shards[calc.Shard.Dir()].members[calc.Row])
	}}
}
