package calc

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// Tiers are the tiers that a store may have, lowest first. Only p2 has matrices.
var Tiers = []string{"p1", "p2"}

// Options adjust a [Store].
type Options struct {
	// IndexDir is where indexes are saved. If it is empty, none are.
	IndexDir string `shapes:"no"`
	// Partial serves shards of which only some arrays were downloaded.
	Partial bool
}

// A Store is the union of any number of sources of calculations. It reads them
// lazily.
type Store struct {
	Options
	Log *omission.Log

	tiers    map[string]*Dataset
	saveErr  atomic.Pointer[error]
	indexing atomic.Pointer[progress.Bar] // see [Store.ShowIndexing]
}

// NewStore returns an empty store.
func NewStore(log *omission.Log, opts Options) *Store {
	return &Store{Options: opts, Log: log, tiers: make(map[string]*Dataset)}
}

// Add adds a source's folders, by the names of their tiers. It must not be called once
// the store is in use.
func (s *Store) Add(folders map[string]Folder) error {
	for tier, f := range folders {
		var all []Folder
		if present := s.tiers[tier]; present != nil {
			all = present.folders
		}
		s.tiers[tier] = newDataset(s, tier, "", append(all, f))
		if err := s.tiers[tier].refuseOverlap(); err != nil {
			return err
		}
	}
	return nil
}

// AtOnce returns how many datasets to process in parallel. Each dataset needs a few
// sequential round trips, which add up on a remote source.
func (s *Store) AtOnce() int {
	for _, tier := range s.tiers {
		if slices.ContainsFunc(tier.folders, func(f Folder) bool { return f.Dir.IsRemote() }) {
			return 8
		}
	}
	return 1
}

// SaveError returns the first error in saving an index, or nil.
func (s *Store) SaveError() error {
	if err := s.saveErr.Load(); err != nil {
		return *err
	}
	return nil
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

// Listings yields each dataset of the given tiers that has chosen calculations,
// together with its listing or with the error in listing it.
func (s *Store) Listings(selection Selection, tiers []string) iter.Seq2[Chosen, error] {
	return func(yield func(Chosen, error) bool) {
		if selection == nil {
			defer s.ShowIndexingOfTiers(tiers)()
		}
		for dataset, err := range s.Datasets(tiers...) {
			if selection != nil && selection[dataset] == nil {
				continue // the query chose nothing here, and has handled any error
			}
			chosen := Chosen{Dataset: dataset}
			if err == nil {
				chosen.Listing, err = selection.Listing(dataset)
			}
			if !yield(chosen, err) {
				return
			}
		}
	}
}

// Chosen is a dataset with its selected calculations.
type Chosen struct {
	Dataset *Dataset
	Listing *Listing
}

// EachListing visits each dataset of the given tiers with its chosen calculations,
// until a visit fails. If any dataset cannot be listed it visits none, so that a
// command never prints a partial list that looks complete.
func (s *Store) EachListing(selection Selection, tiers []string, visit func(*Dataset, *Listing) error) error {
	var all []Chosen
	for chosen, err := range s.Listings(selection, tiers) {
		if err != nil {
			return err
		}
		all = append(all, chosen)
	}
	for _, chosen := range all {
		if err := visit(chosen.Dataset, chosen.Listing); err != nil {
			return err
		}
	}
	return nil
}

// Twin returns the dataset that has d's path in another tier, or nil.
func (s *Store) Twin(d *Dataset, tier string) (*Dataset, error) {
	twin := s.tiers[tier]
	for _, name := range SplitPath(d.Path) {
		if twin == nil {
			break
		}
		children, err := twin.Children()
		if err != nil {
			return nil, err
		}
		twin = nil
		if i := slices.IndexFunc(children, func(child *Dataset) bool { return child.Name() == name }); i >= 0 {
			twin = children[i]
		}
	}
	return twin, nil
}

// Indexed yields the listings of the given tiers, and indexes each dataset only when
// the caller reaches it. If some dataset cannot be read completely, it yields that
// error last. So a search that succeeds earlier does not see the error, and one that
// finds nothing cannot mistake the failure for absence.
func (s *Store) Indexed(tiers ...string) iter.Seq2[*Listing, error] {
	return func(yield func(*Listing, error) bool) {
		var unread error
		for dataset, err := range s.Datasets(tiers...) {
			var listing *Listing
			if err == nil {
				listing, err = dataset.Available()
			}
			if err != nil {
				unread = cmp.Or(unread, err)
				continue
			}
			unread = cmp.Or(unread, listing.fault)
			if !yield(listing, nil) {
				return
			}
		}
		if unread != nil {
			yield(nil, unread)
		}
	}
}
