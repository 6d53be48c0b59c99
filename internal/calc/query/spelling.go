package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A speller knows how the values of a column are written.
type speller struct {
	// values describes the valid values: an invalid text "is no" such thing.
	values string
	// spell returns a valid value unchanged. For an invalid one it returns the value
	// that was probably meant, or "".
	spell func(string) string
	// hint returns the advice for when nothing in particular was meant. It may be nil.
	hint func() string
}

var fixedSpellers = map[string]speller{
	"elements":          {values: "element symbol", spell: calc.SpellSymbol},
	"formula":           {values: "formula in Hill order", spell: calc.SpellFormula},
	calc.BasisName.Name: {values: "basis in its usual spelling", spell: basis.Spell},
	calc.OrderName.Name: {values: "order in lower case", spell: spellOrder},
}

// spellerOf returns the speller of a column, if it has one.
func spellerOf(stored *storedTexts) (s speller, ok bool) {
	switch {
	case stored.column.Name == calc.DatasetName.Name:
		return speller{"calculation's dataset", stored.spellDataset, func() string { return "To choose by the folder in the tree, use --dataset" }}, true
	case stored.column.Name == calc.HFType.Name:
		return speller{values: "type in capitals", spell: stored.spellType}, true
	case stored.column.Name == calc.Method.Name:
		return speller{values: "method as the calculations spell it", spell: stored.spellMethod}, true
	case stored.column.IsSplit():
		return speller{"calculation's split", stored.spellSplit, func() string {
			parts := stored.sorted()
			return fmt.Sprintf("Its values include %q", parts[:min(len(parts), maxNamed)])
		}}, true
	}
	s, ok = fixedSpellers[stored.column.Name]
	return s, ok
}

// check returns the mistake in comparing a column with text, or nil.
func (s speller) check(column, text string) error {
	if text == "" {
		return nil
	}
	right, advice := s.spell(text), ""
	switch {
	case right == text:
		return nil
	case right != "":
		advice = fmt.Sprintf(". Write %q", right)
	case s.hint != nil:
		advice = ". " + s.hint()
	}
	return Mistakef("--where compares %s with %q, which is no %s%s", column, text, s.values, advice)
}

// refuse returns a mistake in a comparison as an error, unless the log is lenient.
func refuse(log *omission.Log, mistake error) error {
	if mistake == nil {
		return nil
	}
	return log.LeaveOut("this check", omission.Unmet(mistake))
}

// checkSpellings refuses a string that is compared with a column that can never have
// that value, since the comparison would hold for all calculations or for none.
func (c *condition) checkSpellings(store *calc.Store) (err error) {
	for _, column := range c.columns {
		stored := newStoredTexts(store, column.Column)
		if speller, ok := spellerOf(stored); ok {
			for _, text := range c.compared[column.Name] {
				// OMol25's label may stand beside the spelling that other calculations store.
				if text == calc.OMol25Labels[column.Name] && slices.Contains(c.compared[column.Name], speller.spell(text)) {
					continue
				}
				err = cmp.Or(err, refuse(c.log, speller.check(column.Name, text)))
			}
		}
		if stored.failure != nil {
			return stored.failure
		}
	}
	return err
}

// checkElements refuses lists of elements and parts of formulas that no calculation can have.
func (f dataFlow) checkElements(root *ast.Node, log *omission.Log) (err error) {
	walk(root, func(node *ast.Node) {
		n, ok := (*node).(*ast.BinaryNode)
		if !ok {
			return
		}
		switch n.Operator {
		case "==", "!=", "in":
			if _, isList := n.Right.(*ast.ArrayNode); !isList || nameOf(n.Left) != "elements" {
				return
			}
			texts := f.originsOf(n.Right).texts
			if sorted := calc.InHillOrder(texts); !slices.Equal(sorted, texts) {
				list := strings.ReplaceAll(fmt.Sprintf("%q", sorted), " ", ", ")
				err = cmp.Or(err, refuse(log, Mistakef("--where compares elements with a list that is not in Hill order. Write %s", list)))
			}
		case "contains", "startsWith", "endsWith":
			for _, text := range f.originsOf(n.Right).texts {
				if nameOf(n.Left) == "formula" && !calc.MayBeInFormula(text) {
					err = cmp.Or(err, refuse(log, Mistakef("--where looks for %q in formula, where symbols are spelt as in \"C10H10Fe\"", text)))
				}
			}
		}
	})
	return err
}

// spellOrder spells a known order as the column has it, and leaves any other name as it is.
func spellOrder(name string) string {
	if order, ok := basis.ParseOrder(name); ok {
		return order.String()
	}
	return name
}
