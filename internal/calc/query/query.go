// Package query chooses calculations from a store.
package query

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A Query keeps the calculations that pass all its conditions. The zero Query keeps
// all.
type Query struct {
	// Datasets are paths below the tier. Each includes the datasets nested in it.
	Datasets []string
	// A calculation must be on one of the lists in IDs, unless that is nil, and on
	// none of those in ExcludeIDs.
	IDs, ExcludeIDs []*IDList
	// Where are expressions that must all hold.
	Where []string
	// Sample, if positive, is how many of the remaining calculations to draw at random
	// in each tier.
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

// DigestOfLists returns a text that changes with the content of the lists of ids.
func (q *Query) DigestOfLists() string {
	digest := sha256.New()
	for _, list := range slices.Concat(q.IDs, q.ExcludeIDs) {
		_, _ = io.Copy(digest, strings.NewReader(list.text)) // neither can fail
		digest.Write([]byte{0})
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// A Scope says which tiers a query chooses from.
type Scope struct {
	Tiers []string
	// Needed is the tier that must have every dataset and id that the query names,
	// because the command or the batches read only that tier. It is empty if any tier
	// will do, or if the user has chosen one.
	Needed string
}

// Select runs the query. A dataset with a shard that is incomplete or damaged
// gets a listing with a fault. Select fails if the storage does, or if the choice
// in other datasets would depend on such a shard.
func (q *Query) Select(store *calc.Store, scope Scope, log *omission.Log) (calc.Selection, error) {
	if q.IsZero() {
		return nil, nil //nolint:nilnil // the nil Selection is everything
	}
	if err := q.checkDatasets(store, scope, log); err != nil {
		return nil, err
	}
	conditions := make([]*condition, len(q.Where))
	for i, code := range q.Where {
		var err error
		if conditions[i], err = compile(code, store, scope.Tiers, log); err != nil {
			return nil, err
		}
	}
	findImplied(conditions)
	selection, err := allOf(store, scope.Tiers, q.selectsDataset)
	if err != nil {
		return nil, err
	}
	if q.IDs != nil || q.ExcludeIDs != nil {
		if err := q.narrowByIDs(store, scope, selection, log); err != nil {
			return nil, err
		}
	}
	for _, where := range conditions {
		if err := narrow(selection, where.filter, log); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(selection, func(_ *calc.Dataset, listing *calc.Listing) bool { return listing.Len() == 0 && listing.Fault() == nil })
	switch {
	case len(selection) == 0:
		log.Warn("no calculation matches the selection")
	case q.Sample > 0:
		if err := firstFault(selection); err != nil {
			return nil, err
		}
		for _, tier := range scope.Tiers {
			sample(selection, tier, q.Sample, q.Seed, log.Logger)
		}
	}
	return selection, nil
}

// allOf returns a selection of every available calculation in the wanted datasets.
func allOf(store *calc.Store, tiers []string, wanted func(d *calc.Dataset, unlisted bool) bool) (calc.Selection, error) {
	var datasets, listed []*calc.Dataset
	for dataset, err := range store.Datasets(tiers...) {
		if wanted(dataset, err != nil) {
			datasets = append(datasets, dataset)
			if err == nil {
				listed = append(listed, dataset)
			}
		}
	}
	defer store.ShowIndexing(listed...)()
	listings := make([]*calc.Listing, len(datasets))
	err := parallel.For(len(datasets), store.AtOnce(), func(i int) (err error) {
		listings[i], err = datasets[i].Available()
		if omission.IsRefusal(err) {
			listings[i], err = calc.NoCalculations.WithFault(err), nil
		}
		return err
	})
	selection := make(calc.Selection)
	for i, dataset := range datasets {
		selection[dataset] = listings[i]
	}
	return selection, err
}

// firstFault returns the fault of the first dataset that has one, or nil.
func firstFault(selection calc.Selection) error {
	byPath := func(a, b *calc.Dataset) int { return strings.Compare(a.TreePath(), b.TreePath()) }
	for _, dataset := range slices.SortedFunc(maps.Keys(selection), byPath) {
		if fault := selection[dataset].Fault(); fault != nil {
			return fault
		}
	}
	return nil
}

// A filter sets passed for each calculation of a run that passes it.
type filter func(dataset *calc.Dataset, run calc.Run, passed []bool) error

// narrow removes from selection the calculations that fail the filter.
func narrow(selection calc.Selection, keep filter, log *omission.Log) error {
	// Filter the shards of all datasets in one parallel loop, since a single dataset
	// may have too few to keep the workers busy.
	type task struct {
		dataset *calc.Dataset
		run     calc.Run
		fault   error
	}
	var tasks []task
	var runs []calc.Run
	passed := make(map[*calc.Dataset][]bool)
	for dataset, listing := range selection {
		passed[dataset] = make([]bool, listing.Len())
		for _, run := range listing.Runs(0, listing.Len()) {
			if run.Shard.Fault == nil {
				tasks, runs = append(tasks, task{dataset: dataset, run: run}), append(runs, run)
			}
		}
	}
	err := calc.ForEachRun("selecting", runs, parallel.IO, func(i int) error {
		t := &tasks[i]
		err := keep(t.dataset, t.run, passed[t.dataset][t.run.From:t.run.To])
		if err == nil || isMistake(err) || source.IsTemporary(err) {
			return err
		}
		t.fault = log.LeaveOut("this shard", err)
		return nil
	})
	if err != nil {
		return err
	}
	for _, t := range tasks {
		if t.fault != nil {
			selection[t.dataset] = selection[t.dataset].WithFault(t.fault)
		}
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
