package query

import (
	"cmp"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
)

// An exprColumn is a column that an expression uses. If a calculation's tier lacks
// the column, the value comes from its twin: the same calculation in the tier that
// has it.
type exprColumn struct {
	*calc.Column
	store *calc.Store
	tier  string
	twins sync.Map // from *calc.Dataset to a function that returns its twinValues
}

// findColumn looks for a column in the served tiers, highest first, and then in the
// others.
func findColumn(store *calc.Store, served []string, name string) (*exprColumn, error) {
	tiers := slices.Clone(served)
	slices.Reverse(tiers)
	for _, tier := range store.TierNames() {
		if !slices.Contains(served, tier) {
			tiers = append(tiers, tier)
		}
	}
	column, tier, err := NewSchema(store, tiers).find(name)
	return &exprColumn{Column: column, store: store, tier: tier}, err
}

// values reads the column. Only OMol25 shows a missing flag as false, so in other
// calculations it stays missing even if the column was first found in OMol25.
func (c *exprColumn) values(run calc.Run) (calc.Values, error) {
	if c.Kind != calc.Flag || !c.HasSentinel {
		return run.Scalars(c.Column)
	}
	values, err := run.Scalars(&calc.Column{Name: c.Name, Kind: calc.Flag})
	isOMol25 := run.IsOMol25()
	for i, isAbsent := range values.Absent {
		values.Absent[i] = isAbsent && !isOMol25(i)
	}
	return values, err
}

// operands returns the column's value for each calculation of a run.
func (c *exprColumn) operands(dataset *calc.Dataset, run calc.Run) (func(i int) any, error) {
	own, err := c.values(run)
	var layouts []*calc.Layout
	if err == nil && dataset.Tier != c.tier {
		layouts, err = run.Shard.Layouts()
	}
	if err != nil || dataset.Tier == c.tier || calc.Union(layouts).Column(c.Name) != nil {
		return func(i int) any { return operand(&own, i) }, err
	}
	load, _ := c.twins.LoadOrStore(dataset, sync.OnceValues(func() (*twinValues, error) { return c.readTwins(dataset) }))
	twins, err := load.(func() (*twinValues, error))()
	if err != nil {
		return nil, err
	}
	keys, err := twins.keysOf(run)
	return func(i int) any {
		if value, found := twins.byKey[keys[i]]; found {
			return value
		}
		return operand(&own, i)
	}, err
}

// twinValues are the values of a column in the twin of a dataset.
type twinValues struct {
	byKey map[string]any
	// byLabels is set if twins are matched by calc_id and rel_path instead of by name.
	// That is needed with duplicate ids, whose names depend on their shards.
	byLabels bool
}

func (c *exprColumn) readTwins(dataset *calc.Dataset) (*twinValues, error) {
	twin, err := c.store.Twin(dataset, c.tier)
	if twin == nil || err != nil {
		return &twinValues{}, err
	}
	own, ownErr := dataset.Available()
	listing, err := twin.Listing()
	if err := cmp.Or(ownErr, err); err != nil {
		return nil, err
	}
	t := &twinValues{byKey: make(map[string]any, listing.Len()), byLabels: own.HasDuplicates() || listing.HasDuplicates()}
	var mu sync.Mutex // guards t.byKey
	runs := listing.Runs(0, listing.Len())
	return t, parallel.For(len(runs), parallel.IO, func(k int) error {
		values, err := c.values(runs[k])
		if err != nil {
			return err
		}
		keys, err := t.keysOf(runs[k])
		mu.Lock()
		defer mu.Unlock()
		for i, key := range keys {
			t.byKey[key] = operand(&values, i)
		}
		return err
	})
}

// keysOf returns, for each calculation of a run, the key that it shares with its
// twin.
func (t *twinValues) keysOf(run calc.Run) ([]string, error) {
	keys := make([]string, run.Len())
	if !t.byLabels {
		for i := range keys {
			keys[i] = run.Name(i)
		}
		return keys, nil
	}
	for _, label := range []*calc.Column{calc.CalcID, calc.RelPath} {
		values, err := run.Values(label)
		if err != nil {
			return nil, err
		}
		for i, text := range values.Texts {
			keys[i] += text + "\x00"
		}
	}
	return keys, nil
}
