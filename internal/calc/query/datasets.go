package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc"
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

// OnlyInTier returns the error for a dataset or id that the user has named, and that
// exists only in another tier than the needed one.
func OnlyInTier(what, tier, needed string) error {
	return omission.Unmet(fmt.Errorf("%s is only in %s, but the other calculations come from %s. Choose one tier with --tier", what, tier, needed))
}
