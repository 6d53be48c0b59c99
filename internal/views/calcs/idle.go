package calcs

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/source"
)

// A quick search looks at no more calculations than quickCalcs, and indexes no more
// shards than quickShards, so that it does not delay a mount of a large store.
const (
	quickCalcs  = 1000
	quickShards = 16
)

// errNotIdle ends a search that has found a file, or that cannot rule one out.
var errNotIdle = errors.New("the name may add a file")

// IsIdleExtra reports whether a name of --with is known to add no file to any selected
// calculation. It stops at the first that gets one. Unless isThorough is set, it gives
// up on a large store.
func IsIdleExtra(store *calc.Store, opts Options, name string, isThorough bool) (bool, error) {
	count, shards := 0, 0
	search := func(dataset *calc.Dataset) error {
		if opts.Selection == nil { // a selection has indexed its datasets already
			shards += dataset.ShardCount()
		}
		if !isThorough && shards > quickShards {
			return errNotIdle
		}
		listing, err := opts.Selection.Available(dataset)
		if err != nil {
			return err
		}
		count += listing.Len()
		if listing.Fault() != nil || !isThorough && count > quickCalcs {
			return errNotIdle
		}
		return searchExtra(listing, name)
	}
	highestFirst := slices.Clone(opts.Tiers)
	slices.Reverse(highestFirst)
	for _, tier := range highestFirst {
		for dataset, err := range store.Datasets(tier) {
			if opts.Selection != nil && opts.Selection[dataset] == nil {
				continue
			}
			if err == nil {
				err = search(dataset)
			}
			if source.IsTemporary(err) {
				return false, err
			}
			if err != nil { // damage is reported when the calculation is read
				return false, nil
			}
		}
	}
	return count > 0, nil
}

// searchExtra returns errNotIdle if a name of --with adds a file to some calculation.
func searchExtra(listing *calc.Listing, name string) error {
	var byLayout sync.Map // from *calc.Layout to []derive.File
	check := func(i int) error {
		c := listing.Calc(i)
		if c.Shard.IsPartial() { // --partial accepts that files are missing
			return errNotIdle
		}
		layout, err := c.Layout()
		if err != nil {
			return err
		}
		files, ok := byLayout.Load(layout)
		if !ok {
			files, _ = byLayout.LoadOrStore(layout, derive.FilesOfExtra(layout, name))
		}
		for _, file := range files.([]derive.File) {
			if present, err := file.IsPresent(c); present || err != nil {
				return cmp.Or(err, errNotIdle)
			}
		}
		return nil
	}
	// The first calculation usually decides, so no other is read beside it.
	if err := parallel.For(min(listing.Len(), 1), 1, check); err != nil {
		return err
	}
	return parallel.For(listing.Len(), parallel.IO, check)
}
