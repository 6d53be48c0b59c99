// Package query chooses calculations from a store.
package query

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A Query keeps the calculations that pass all its parts. The zero Query keeps all.
type Query struct {
	// Datasets are paths below the tier. Each stands for those nested in it too.
	Datasets []string
	// IDs, unless nil, are the lists of which a calculation must be on one.
	// It must be on none of ExcludeIDs.
	IDs, ExcludeIDs []*IDList
	// Where are expressions that must all hold.
	Where []string
	// Sample, if positive, is how many of the rest to draw in each tier.
	Sample int
	Seed   uint64
}

// A Mistake is an error in a query, rather than in the store.
type Mistake struct{ message string }

func (m *Mistake) Error() string { return m.message }

// Mistakef returns a Mistake.
func Mistakef(format string, args ...any) error { return &Mistake{fmt.Sprintf(format, args...)} }

// IsZero reports whether the query keeps everything.
func (q *Query) IsZero() bool {
	return q.Datasets == nil && q.IDs == nil && q.ExcludeIDs == nil && q.Where == nil && q.Sample == 0
}

// A filter sets passed for each calculation of a run that passes it.
type filter func(dataset *omol.Dataset, run omol.Run, passed []bool) error

// Select runs the query. It leaves out a shard that is damaged, and fails if
// one cannot be read.
func (q *Query) Select(store *omol.Store, tiers []string, log *omission.Log) (omol.Selection, error) {
	if q.IsZero() {
		return nil, nil //nolint:nilnil // the nil Selection is everything
	}
	datasets, err := q.datasets(store, tiers)
	if err != nil {
		return nil, err
	}
	conditions := make([]*condition, len(q.Where))
	for i, code := range q.Where {
		if conditions[i], err = compile(code, NewSchema(store, tiers), log.Logger); err != nil {
			return nil, err
		}
	}
	selection, listings := make(omol.Selection), make([]*omol.Listing, len(datasets))
	err = parallel.For(len(datasets), store.AtOnce(), func(i int) (err error) {
		listings[i], err = datasets[i].Listing()
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, dataset := range datasets {
		selection[dataset] = listings[i]
	}
	if q.IDs != nil || q.ExcludeIDs != nil {
		if err := q.narrowByIDs(selection, log); err != nil {
			return nil, err
		}
	}
	for _, where := range conditions {
		if err := narrow(selection, where.filter, log); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(selection, func(_ *omol.Dataset, listing *omol.Listing) bool { return listing.Len() == 0 })
	if len(selection) == 0 {
		log.Warn("no calculation matches the selection")
	} else if q.Sample > 0 {
		for _, tier := range tiers {
			sample(selection, tier, q.Sample, q.Seed, log.Logger)
		}
	}
	return selection, nil
}

func (q *Query) datasets(store *omol.Store, tiers []string) ([]*omol.Dataset, error) {
	var (
		chosen []*omol.Dataset
		known  []string
		found  = make(map[string]bool)
	)
	for dataset, err := range store.Datasets(tiers...) {
		known = append(known, dataset.Path)
		keep := q.Datasets == nil
		for _, name := range q.Datasets {
			if strings.HasPrefix(dataset.Path+"/", strings.Trim(name, "/")+"/") {
				found[name], keep = true, true
			} else if err != nil && strings.HasPrefix("/"+strings.Trim(name, "/"), strings.TrimSuffix("/"+dataset.Path, "/")+"/") {
				return nil, err // the dataset may be nested in this one
			}
		}
		if keep && err != nil {
			return nil, err
		}
		if keep {
			chosen = append(chosen, dataset)
		}
	}
	for _, name := range q.Datasets {
		if !found[name] {
			return nil, Mistakef("there is no dataset %q%s", name, nearest.Hint(name, known))
		}
	}
	return chosen, nil
}

// narrow drops from selection what fails the filter.
func narrow(selection omol.Selection, keep filter, log *omission.Log) error {
	// The shards of all datasets go together, since a dataset may have only a few.
	type task struct {
		dataset *omol.Dataset
		run     omol.Run
	}
	var tasks []task
	passed := make(map[*omol.Dataset][]bool)
	for dataset, listing := range selection {
		passed[dataset] = make([]bool, listing.Len())
		for _, run := range listing.Runs(0, listing.Len()) {
			tasks = append(tasks, task{dataset, run})
		}
	}
	err := parallel.For(len(tasks), parallel.IO, func(i int) error {
		dataset, run := tasks[i].dataset, tasks[i].run
		err := keep(dataset, run, passed[dataset][run.From:run.To])
		if err != nil && !isMistake(err) {
			return log.LeaveOut("a shard from the selection", err)
		}
		return err
	})
	if err != nil {
		return err
	}
	for dataset, listing := range selection {
		var chosen []int
		for i, ok := range passed[dataset] {
			if ok {
				chosen = append(chosen, i)
			}
		}
		selection[dataset] = listing.Subset(chosen)
	}
	return nil
}

func isMistake(err error) bool {
	_, ok := errors.AsType[*Mistake](err)
	return ok
}
