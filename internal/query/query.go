// Package query chooses calculations from a store.
package query

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/parallel"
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

func mistakef(format string, args ...any) error { return &Mistake{fmt.Sprintf(format, args...)} }

// IsZero reports whether the query keeps everything.
func (q *Query) IsZero() bool {
	return q.Datasets == nil && q.IDs == nil && q.Where == "" && q.Sample == 0
}

// A filter returns which calculations of a run pass, given those that have so far.
type filter func(run omol.Run, passed []bool) error

// Select runs the query. A shard that cannot be read is logged and left out.
func (q *Query) Select(store *omol.Store, tiers []string, log *slog.Logger) (omol.Selection, error) {
	if q.IsZero() {
		return nil, nil //nolint:nilnil // the nil Selection is everything
	}
	datasets, err := q.datasets(store, tiers)
	if err != nil {
		return nil, err
	}
	var (
		filters []filter
		ids     *idMatcher
	)
	if q.IDs != nil {
		ids = q.IDs.matcher()
	}
	if q.Where != "" {
		condition, err := compile(q.Where, NewSchema(store, tiers))
		if err != nil {
			return nil, err
		}
		filters = append(filters, condition.filter)
	}
	selection := make(omol.Selection)
	for _, dataset := range datasets {
		listing, err := dataset.Listing()
		if err != nil {
			return nil, err
		}
		all := filters
		if ids != nil {
			all = slices.Concat([]filter{ids.filter(dataset, listing)}, filters)
		}
		if listing, err = apply(all, listing, log); err != nil {
			return nil, err
		}
		if listing.Len() > 0 {
			selection[dataset] = listing
		}
	}
	if ids != nil {
		if err := ids.report(log); err != nil {
			return nil, err
		}
	}
	if q.Sample > 0 {
		for _, tier := range tiers {
			sample(selection, tier, q.Sample, q.Seed, log)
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
		if err != nil {
			return nil, err
		}
		known = append(known, dataset.Path)
		keep := q.Datasets == nil
		for _, name := range q.Datasets {
			if strings.HasPrefix(dataset.Path+"/", strings.Trim(name, "/")+"/") {
				found[name], keep = true, true
			}
		}
		if keep {
			chosen = append(chosen, dataset)
		}
	}
	for _, name := range q.Datasets {
		if !found[name] {
			return nil, mistakef("there is no dataset %q%s", name, suggest(name, known))
		}
	}
	return chosen, nil
}

func apply(filters []filter, listing *omol.Listing, log *slog.Logger) (*omol.Listing, error) {
	if len(filters) == 0 {
		return listing, nil
	}
	runs, passed := listing.Runs(0, listing.Len()), slices.Repeat([]bool{true}, listing.Len())
	err := parallel.For(len(runs), parallel.IO, func(i int) error {
		mine := passed[runs[i].From:runs[i].To]
		for _, filter := range filters {
			if !slices.Contains(mine, true) {
				break
			}
			if err := filter(runs[i], mine); isMistake(err) {
				return err
			} else if err != nil {
				log.Error("left a shard out of the selection", "err", err)
				clear(mine)
			}
		}
		return nil
	})
	var chosen []int
	for i, ok := range passed {
		if ok {
			chosen = append(chosen, i)
		}
	}
	return listing.Subset(chosen), err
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
	distance := func(other string) int {
		// The last part alone lets nocc_a find mo.nocc_a.
		last := other[strings.LastIndexAny(other, "./")+1:]
		return min(levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other)), levenshtein.ComputeDistance(name, last)+1)
	}
	return fmt.Sprintf("; did you mean %q?", slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }))
}
