// Package omol reads stores of electronic-structure calculations.
//
// A store has up to two tiers, p1 and p2, which adds matrices. A tier is a
// hierarchy of datasets, and a dataset is a folder of shards. A shard is a Zarr
// group: its attributes name its calculations and columns, and each of its
// arrays packs one quantity of all its calculations.
package omol

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// Tiers are the tiers that a store may have, lowest first.
var Tiers = []string{"p1", "p2"}

// Options adjust a [Store].
type Options struct {
	// IndexDir is where indexes are saved, or empty for nowhere.
	IndexDir string `shapes:"no"`
	// Partial serves shards of which only some arrays were downloaded.
	Partial bool
}

// A Store is the union of any number of calculation sources. It reads nothing
// until it is asked.
type Store struct {
	Options
	// OnShard, if set before use, is called as each shard is indexed.
	OnShard func()

	log     *omission.Log
	layouts layoutSet
	tiers   map[string]*Dataset
	saveErr atomic.Pointer[error]
}

// NewStore returns an empty store.
func NewStore(log *omission.Log, opts Options) *Store {
	return &Store{Options: opts, log: log, tiers: make(map[string]*Dataset)}
}

// Add adds a store, tier, dataset or shard, whose folder has been read. It must
// not be called once the store is in use.
func (s *Store) Add(top *survey.Folder) error {
	places, err := place(top)
	if err != nil {
		return err
	}
	for _, entry := range top.Entries() {
		match := archiveName.FindStringSubmatch(entry.Name)
		if match != nil && slices.Contains(Tiers, match[1]) && mayHoldShards(entry, top.Entries()) {
			if err := s.log.LeaveOut("this tier", errArchive(top.Join(entry.Name))); err != nil {
				return err
			}
		}
	}
	for tier, f := range places {
		if f.mayBePacked {
			if err := s.readManifest(&f, f.below); err != nil {
				return err
			}
		}
		var all []folder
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

// AtOnce returns how many datasets to work on at a time. Each has a few round
// trips that must follow each other, and on a server those add up.
func (s *Store) AtOnce() int {
	for _, tier := range s.tiers {
		if slices.ContainsFunc(tier.folders, func(f folder) bool { return f.dir.Cache().Remote() }) {
			return 8
		}
	}
	return 1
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
		s.log.Warn("cannot save the index; set SHARDFS_CACHE_DIR to a writable folder", "err", err)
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

// Listings yields each dataset of the given tiers that has chosen calculations,
// with those or with the reason why they cannot be listed.
func (s *Store) Listings(selection Selection, tiers []string) iter.Seq2[Chosen, error] {
	return func(yield func(Chosen, error) bool) {
		for dataset, err := range s.Datasets(tiers...) {
			if selection != nil && selection[dataset] == nil {
				continue // the query has dealt with it, even if it cannot be listed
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

// Chosen is a dataset with the calculations that a selection has of it.
type Chosen struct {
	Dataset *Dataset
	Listing *Listing
}

// EachListing visits each dataset of the given tiers with its chosen
// calculations, until a visit fails. If any dataset cannot be listed it visits
// none, so that a command prints no list that could pass for the whole.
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
	for name := range strings.FieldsFuncSeq(d.Path, func(r rune) bool { return r == '/' }) {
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

// Indexed yields the listings of the given tiers, indexing one dataset after
// another for as long as the caller goes on. If some dataset cannot be read whole,
// it yields that error last. So a caller who finds what it wants is not troubled,
// and one who does not cannot take the error for absence.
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
