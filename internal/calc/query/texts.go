package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/expr-lang/expr/ast"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// noteCompared records the texts that node is compared with, if node is the column
// itself and that holds text. The empty text stands for a missing value.
func (c *exprColumn) noteCompared(node ast.Node, texts []string) {
	if c.Kind != calc.Text || nameOf(node) != c.Name {
		return
	}
	if c.compared == nil {
		c.compared = make(map[string]*atomic.Bool)
	}
	for _, text := range texts {
		if text != "" {
			c.compared[text] = new(atomic.Bool)
		}
	}
}

// meet records that some calculation has a value in the column.
func (c *exprColumn) meet(value any) {
	if text, ok := value.(string); ok && c.compared[text] != nil {
		c.compared[text].Store(true)
	}
}

// unmet returns the compared texts that no calculation is known to have.
func (c *exprColumn) unmet() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.compared)), func(text string) bool { return c.compared[text].Load() })
}

// checkTexts refuses a text that a column is compared with, and has in no calculation of
// the store. It runs after the filter, which has usually met every text. Only the others
// are looked for outside the selection.
func (c *condition) checkTexts(log *omission.Log) error {
	for _, column := range c.columns {
		values, err := column.searchUnmet()
		if source.IsTemporary(err) {
			return err
		}
		if err != nil { // the dataset that cannot be read may have the texts
			continue
		}
		advice := "`shardfs select --columns " + column.Name + "` prints its values"
		if len(values) > 0 && len(values) <= maxNamed {
			advice = "Its values are " + strings.Trim(strings.ReplaceAll(fmt.Sprintf("%q", values), `" "`, `", "`), "[]")
		}
		for _, text := range column.unmet() {
			cause := Mistakef("--where compares %s with %q, which no calculation has. %s", column.Name, text, advice)
			if err := log.LeaveOut("this check", omission.Unmet(cause)); err != nil {
				return err
			}
		}
	}
	return nil
}

// searchUnmet reads the column until every compared text has been met. It returns the
// distinct values that it saw, but at most one more than a message lists.
func (c *exprColumn) searchUnmet() ([]string, error) {
	if len(c.unmet()) == 0 {
		return nil, nil
	}
	seen := make(map[string]bool)
	for dataset, err := range c.store.Datasets(c.store.TierNames()...) {
		if err == nil {
			err = eachText(dataset, c.Column, func(text string) {
				c.meet(text)
				if text != "" && len(seen) <= maxNamed {
					seen[text] = true
				}
			})
		}
		if err != nil || len(c.unmet()) == 0 {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(seen)), nil
}

// eachText calls visit with a column's value in each calculation of a dataset, one call
// at a time.
func eachText(dataset *calc.Dataset, column *calc.Column, visit func(string)) error {
	listing, err := dataset.Listing()
	if err != nil {
		return err
	}
	var mu sync.Mutex // serialises visit
	runs := listing.Runs(0, listing.Len())
	return parallel.For(len(runs), parallel.IO, func(i int) error {
		values, err := runs[i].Values(column)
		mu.Lock()
		defer mu.Unlock()
		for _, text := range values.Texts {
			visit(text)
		}
		return err
	})
}
