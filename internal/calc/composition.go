package calc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/calc/basis"
)

// The derived columns are computed from the atomic numbers. A selection can use
// them, but they are not in scalars.json.
var (
	Elements       = &Column{Name: "elements", Kind: Words}
	Formula        = &Column{Name: "formula", Kind: Text}
	DerivedColumns = []*Column{Elements, Formula}
)

// IsDerived reports whether one of the [DerivedColumns] has that name.
func IsDerived(name string) bool { return name == Elements.Name || name == Formula.Name }

// Derive computes a derived column for count calculations. It calls atomicNumbers
// once for each, in order.
func Derive(name string, count int, atomicNumbers func(i int) ([]int16, error)) (Values, error) {
	v := Formula.Missing(count)
	if name == Elements.Name {
		v = Elements.Missing(count)
	}
	var parts []component
	for i := range count {
		numbers, err := atomicNumbers(i)
		if err != nil {
			return Values{}, err
		}
		parts = compose(parts[:0], numbers)
		if v.Kind == Words {
			v.Lists[i] = elementsOf(parts)
		} else {
			v.Texts[i] = formula(parts)
		}
	}
	return v, nil
}

// A component is a chemical element with the number of its atoms in a molecule.
type component struct {
	symbol string
	atoms  int
}

// compose fills parts with the elements of some atoms, in Hill order.
func compose(parts []component, numbers []int16) []component {
	for _, number := range numbers {
		symbol := basis.Symbol(number)
		if i := slices.IndexFunc(parts, func(c component) bool { return c.symbol == symbol }); i >= 0 {
			parts[i].atoms++
		} else {
			parts = append(parts, component{symbol, 1})
		}
	}
	return hillOrder(parts)
}

// hillOrder sorts elements alphabetically. If there is carbon, it comes first and
// hydrogen second.
func hillOrder(parts []component) []component {
	hasCarbon := slices.ContainsFunc(parts, func(c component) bool { return c.symbol == "C" && c.atoms > 0 })
	rank := func(symbol string) int {
		if hasCarbon && (symbol == "C" || symbol == "H") {
			return 0
		}
		return 1
	}
	slices.SortFunc(parts, func(a, b component) int {
		return cmp.Or(rank(a.symbol)-rank(b.symbol), strings.Compare(a.symbol, b.symbol))
	})
	return parts
}

func elementsOf(parts []component) (symbols []string) {
	for _, part := range parts {
		symbols = append(symbols, part.symbol)
	}
	return symbols
}

func formula(parts []component) string {
	text := make([]byte, 0, 64)
	for _, part := range parts {
		text = append(text, part.symbol...)
		if part.atoms > 1 {
			text = strconv.AppendInt(text, int64(part.atoms), 10)
		}
	}
	return string(text)
}
