package calcs

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

// labels counts the values of the text columns that `info` shows: basis, order, method
// and the splits. It maps a column's name to the number of calculations with each value.
type labels map[string]map[string]int64

var conventionColumns = []string{calc.BasisName.Name, calc.OrderName.Name, calc.Method.Name}

func (l labels) add(column, value string, count int64) {
	if value == "" || count == 0 {
		return
	}
	if l[column] == nil {
		l[column] = make(map[string]int64)
	}
	l[column][value] += count
}

func (l labels) merge(other labels) {
	for column, counts := range other {
		for value, count := range counts {
			l.add(column, value, count)
		}
	}
}

// addRun counts the labels of a run, whose shard has the given layouts.
func (l labels) addRun(run calc.Run, layouts []*calc.Layout) error {
	union, names := calc.Union(layouts), slices.Clone(conventionColumns)
	for _, column := range union.Columns {
		if column.IsSplit() {
			names = append(names, column.Name)
		}
	}
	isAllOMol25, isOMol25 := calc.CountOMol25(layouts) == len(layouts), run.IsOMol25()
	for _, name := range names {
		if isAllOMol25 && union.Column(name) == nil { // the usual case, which needs no read
			l.add(name, calc.OMol25Labels[name], int64(run.Len()))
			continue
		}
		texts, err := textsOf(run, name)
		if err != nil {
			return err
		}
		for i, text := range texts {
			if text == "" && isOMol25(i) {
				text = calc.OMol25Labels[name]
			}
			l.add(name, text, 1)
		}
	}
	return nil
}

// textsOf returns a text column of a run, with "" for each calculation that has no text
// there. If the column cannot be read as text, it reads each calculation alone, because some
// of a user's calculations may have a number under that name.
func textsOf(run calc.Run, name string) ([]string, error) {
	column := &calc.Column{Name: name, Kind: calc.Text}
	all, err := run.Values(column)
	if err == nil || source.IsTemporaryOrStale(err) {
		return all.Texts, err
	}
	texts := make([]string, run.Len())
	for i := range texts {
		one, err := run.Shard.Values(name, run.Calc(i).Row, 1)
		if err != nil {
			return nil, err
		}
		if one.Kind == calc.Text {
			texts[i] = one.Texts[0]
		}
	}
	return texts, nil
}

// facts returns a fact for each label of some calculations. Matrices need a basis and
// an order, so with hasMatrices those are shown even if no calculation names one.
func (l labels) facts(calculations int64, hasMatrices bool) (facts []tree.Fact) {
	splits := slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(name string) bool { return slices.Contains(conventionColumns, name) })
	for _, name := range slices.Concat(conventionColumns, splits) {
		isNeeded := hasMatrices && (name == calc.BasisName.Name || name == calc.OrderName.Name)
		if l[name] == nil && !isNeeded {
			continue
		}
		counts, unlabelled := tree.Counts{}, calculations
		for value, count := range l[name] {
			counts, unlabelled = append(counts, tree.Count{Value: value, Count: count}), unlabelled-count
		}
		slices.SortFunc(counts, func(a, b tree.Count) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Value, b.Value)) })
		if unlabelled > 0 {
			counts = append(counts, tree.Count{Count: unlabelled})
		}
		facts = append(facts, tree.Fact{Name: name, Value: counts})
	}
	return facts
}
