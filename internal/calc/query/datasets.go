package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// isWithin reports whether the dataset at a path is outer, or is nested in it.
func isWithin(path, outer string) bool {
	return outer == "" || filename.IsWithin(path, outer)
}

// matchesDataset reports whether a name given to --dataset selects d. If d could not
// be listed, a name below d matches too, since that dataset may exist.
func matchesDataset(name string, d *calc.Dataset, unlisted bool) bool {
	name = strings.Trim(name, "/")
	return name != "" && isWithin(d.Path, name) || unlisted && isWithin(name, d.Path)
}

// selectsDataset reports whether d passes --dataset.
func (q *Query) selectsDataset(d *calc.Dataset, unlisted bool) bool {
	return q.Datasets == nil || slices.ContainsFunc(q.Datasets, func(name string) bool { return matchesDataset(name, d, unlisted) })
}

// HasDataset reports whether a name given to --dataset matches a dataset in any
// tier. If it does not, known lists the paths of all datasets.
func HasDataset(store *calc.Store, name string) (has bool, known []string) {
	for dataset, err := range store.Datasets(store.TierNames()...) {
		if matchesDataset(name, dataset, err != nil) {
			return true, nil
		}
		known = append(known, dataset.Path)
	}
	return false, known
}

// checkDatasets refuses a name of --dataset that would choose nothing.
func (q *Query) checkDatasets(store *calc.Store, scope Scope, log *omission.Log) error {
	for _, name := range q.Datasets {
		var known []string
		tierWith := func(tiers ...string) string {
			for dataset, err := range store.Datasets(tiers...) {
				if matchesDataset(name, dataset, err != nil) {
					return dataset.Tier
				}
				known = append(known, dataset.Path)
			}
			return ""
		}
		if scope.Needed == "" && tierWith(scope.Tiers...) != "" || tierWith(scope.Needed) != "" {
			continue
		}
		tier := tierWith(store.TierNames()...)
		if tier == "" {
			return Mistakef("there is no dataset %q%s", name, nearest.Hint(name, known))
		}
		if scope.Needed != "" {
			if err := log.LeaveOut("it", OnlyInTier(fmt.Sprintf("the dataset %q", name), tier, scope.Needed)); err != nil {
				return err
			}
		}
	}
	return nil
}

// datasetValues collects the values that the column "dataset" has in a store. They
// can differ from the datasets' paths, since a folder can be renamed or be put below
// a NAME/=.
type datasetValues struct {
	store  *calc.Store
	known  map[string]bool
	isRead map[*calc.Dataset]bool
	// isPartial is set if some dataset could not be read. If the storage was the
	// cause, failure has its error.
	isPartial bool
	failure   error
}

// spell returns text if some calculation has that value, or might have it. Otherwise
// it returns the value that text is probably a typo for, or "". The path of a
// dataset is never treated as a typo.
func (v *datasetValues) spell(text string) string {
	// Try the datasets whose path ends in text first. A correct text is usually found
	// there, and then no other dataset has to be indexed.
	for _, suffix := range []string{text, ""} {
		for dataset, err := range v.store.Datasets(v.store.TierNames()...) {
			if v.known[text] || v.failure != nil {
				return text
			}
			if err == nil && strings.HasSuffix(dataset.Path, suffix) {
				err = v.read(dataset)
			}
			v.isPartial = v.isPartial || err != nil
			if source.IsTemporary(err) {
				v.failure = err
			}
		}
	}
	if v.isPartial || v.known[text] {
		return text
	}
	meant := nearest.Name(text, slices.Sorted(maps.Keys(v.known)))
	if isPath, _ := HasDataset(v.store, text); isPath || !nearest.IsClose(text, meant) {
		return ""
	}
	return meant
}

func (v *datasetValues) read(dataset *calc.Dataset) error {
	if v.isRead[dataset] {
		return nil
	}
	v.isRead[dataset] = true
	listing, err := dataset.Listing()
	if err != nil {
		return err
	}
	var mu sync.Mutex // guards v.known
	runs := listing.Runs(0, listing.Len())
	return parallel.For(len(runs), parallel.IO, func(i int) error {
		values, err := runs[i].Values(calc.DatasetName)
		mu.Lock()
		defer mu.Unlock()
		for _, text := range values.Texts {
			v.known[text] = true
		}
		return err
	})
}

// OnlyInTier returns the error for a dataset or id that the user has named, and that
// exists only in another tier than the needed one.
func OnlyInTier(what, tier, needed string) error {
	return omission.Unmet(fmt.Errorf("%s is only in %s, but the other calculations come from %s. Choose one tier with --tier", what, tier, needed))
}
