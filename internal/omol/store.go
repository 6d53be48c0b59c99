// Package omol reads stores of electronic-structure calculations.
//
// A store has up to two tiers, p1 and p2, which adds matrices. A tier is a
// hierarchy of datasets, and a dataset is a folder of shards. A shard is a Zarr
// group: its attributes name its calculations and columns, and each of its
// arrays packs one quantity of all its calculations.
package omol

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/source"
)

// Tiers are the tiers that a store may have, lowest first.
var Tiers = []string{"p1", "p2"}

// A Store is the union of any number of calculation sources. It reads nothing
// until it is asked.
type Store struct {
	// OnShard, if set before use, is called as each shard is indexed.
	OnShard func()

	env      *source.Env
	indexDir string
	layouts  layoutSet
	tiers    map[string]*Dataset
	saveErr  atomic.Pointer[error]
}

// NewStore returns an empty store that saves its indexes in indexDir, or
// nowhere if that is empty.
func NewStore(env *source.Env, indexDir string) *Store {
	return &Store{env: env, indexDir: indexDir, tiers: make(map[string]*Dataset)}
}

// Add adds the store, tier, dataset or shard at dir, or returns
// tree.ErrUnrecognised. It must not be called once the store is in use.
func (s *Store) Add(dir string) error {
	places, err := s.recognise(dir)
	if err != nil {
		return err
	}
	for tier, place := range places {
		place.source = dir
		var all []folder
		if present := s.tiers[tier]; present != nil {
			all = present.folders
		}
		s.tiers[tier] = newDataset(s, tier, "", append(all, place))
		if err := s.tiers[tier].refuseOverlap(); err != nil {
			return err
		}
	}
	return nil
}

// SaveError returns why an index could not be saved, if one could not.
func (s *Store) SaveError() error {
	if err := s.saveErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) cannotSave(err error) {
	if s.saveErr.CompareAndSwap(nil, &err) {
		s.env.Log.Warn("cannot save the index; set SHARDFS_CACHE_DIR to a writable folder", "err", err)
	}
}

// Tier returns the root of a tier, or nil if the store lacks it.
func (s *Store) Tier(name string) *Dataset { return s.tiers[name] }

// TierNames returns the tiers that the store has, lowest first.
func (s *Store) TierNames() []string {
	return slices.DeleteFunc(slices.Clone(Tiers), func(name string) bool { return s.tiers[name] == nil })
}

// Datasets yields the datasets of the given tiers that have shards, in listing
// order, and an error for each folder that cannot be listed.
func (s *Store) Datasets(tiers ...string) iter.Seq2[*Dataset, error] {
	return func(yield func(*Dataset, error) bool) {
		for _, tier := range tiers {
			if root := s.tiers[tier]; root != nil && !root.walk(yield) {
				return
			}
		}
	}
}

// Listings yields each dataset of the given tiers with its chosen calculations.
// A dataset that cannot be listed is logged and left out.
func (s *Store) Listings(selection Selection, tiers ...string) iter.Seq2[*Dataset, *Listing] {
	return func(yield func(*Dataset, *Listing) bool) {
		for dataset, err := range s.Datasets(tiers...) {
			var listing *Listing
			if err == nil {
				listing, err = selection.Listing(dataset)
			}
			if err != nil {
				s.env.Log.Error("left out a dataset", "err", err)
			} else if !yield(dataset, listing) {
				return
			}
		}
	}
}

// Layouts yields the layouts of the given tiers, indexing one dataset after
// another for as long as the caller goes on. It passes over what is unreadable.
func (s *Store) Layouts(tiers ...string) iter.Seq[*Layout] {
	return func(yield func(*Layout) bool) {
		for dataset, err := range s.Datasets(tiers...) {
			if err != nil {
				continue
			}
			listing, err := dataset.Listing()
			if err != nil {
				continue
			}
			for _, layout := range listing.Layouts() {
				if !yield(layout) {
					return
				}
			}
		}
	}
}
