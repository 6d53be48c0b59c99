// Package query chooses calculations from a store.
package query

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
)

// A Query keeps the calculations that pass all its parts. The zero Query keeps all.
type Query struct {
	// Datasets are paths below the tier. Each stands for those nested in it too.
	Datasets []string
	IDs      *IDList
	Where    string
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
	return q.Datasets == nil && q.IDs == nil && q.Where == "" && q.Sample == 0
}

// A filter sets passed for each calculation of a run that passes it.
type filter func(dataset *omol.Dataset, run omol.Run, passed []bool) error

// Select runs the query. A shard that cannot be read is logged and left out.
func (q *Query) Select(store *omol.Store, tiers []string, log *slog.Logger) (omol.Selection, error) {
	if q.IsZero() {
		return nil, nil //nolint:nilnil // the nil Selection is everything
	}
	datasets, err := q.datasets(store, tiers, log)
	if err != nil {
		return nil, err
	}
	var where *condition
	if q.Where != "" {
		if where, err = compile(q.Where, NewSchema(store, tiers)); err != nil {
			return nil, err
		}
	}
	selection := make(omol.Selection)
	for _, dataset := range datasets {
		if selection[dataset], err = dataset.Listing(); err != nil {
			return nil, err
		}
	}
	if q.IDs != nil {
		if err := q.IDs.narrow(selection, log); err != nil {
			return nil, err
		}
	}
	if where != nil {
		if err := narrow(selection, where.filter, log); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(selection, func(_ *omol.Dataset, listing *omol.Listing) bool { return listing.Len() == 0 })
	if q.Sample > 0 {
		for _, tier := range tiers {
			sample(selection, tier, q.Sample, q.Seed, log)
		}
	}
	return selection, nil
}

func (q *Query) datasets(store *omol.Store, tiers []string, log *slog.Logger) ([]*omol.Dataset, error) {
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
			}
		}
		if keep && err != nil {
			log.Error("left out a dataset", "err", err)
		} else if keep {
			chosen = append(chosen, dataset)
		}
	}
	for _, name := range q.Datasets {
		if !found[name] {
			return nil, Mistakef("there is no dataset %q%s", name, suggest(name, known))
		}
	}
	return chosen, nil
}

// narrow drops from selection what fails the filter.
func narrow(selection omol.Selection, keep filter, log *slog.Logger) error {
	for dataset, listing := range selection {
		runs, passed := listing.Runs(0, listing.Len()), make([]bool, listing.Len())
		err := parallel.For(len(runs), parallel.IO, func(i int) error {
			err := keep(dataset, runs[i], passed[runs[i].From:runs[i].To])
			if err != nil && !isMistake(err) {
				log.Error("left a shard out of the selection", "err", err)
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		var chosen []int
		for i, ok := range passed {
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

// suggest returns the end of a message that offers the known name nearest to name.
func suggest(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	last := func(path string) string { return path[strings.LastIndexAny(path, "./")+1:] }
	distance := func(other string) int {
		// The last part alone lets nocc_a find mo.nocc_a.
		return min(levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other)), levenshtein.ComputeDistance(last(name), last(other))+1)
	}
	return fmt.Sprintf("; did you mean %q?", slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }))
}
