package omol

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
)

var symbols = strings.Fields(`X
	H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar
	K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr
	Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe
	Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn
	Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og`)

// Symbol returns an element's symbol, or X for a number that is no element's.
func Symbol(atomicNumber int16) string {
	if atomicNumber < 0 || int(atomicNumber) >= len(symbols) {
		return symbols[0]
	}
	return symbols[atomicNumber]
}

// DerivedColumns can be selected by, but are not in scalars.json.
var DerivedColumns = []*Column{
	{Name: "elements", Kind: Words, derive: func(s *Shard, first, count int) (Values, error) {
		lists, err := fromComposition(s, first, count, elementsOf)
		return Values{Kind: Words, Lists: lists}, err
	}},
	{Name: "formula", Kind: Text, derive: func(s *Shard, first, count int) (Values, error) {
		texts, err := fromComposition(s, first, count, formula)
		return Values{Kind: Text, Texts: texts}, err
	}},
}

// A component is an element of a molecule.
type component struct {
	symbol string
	atoms  int
}

// fromComposition describes each calculation, given its elements in Hill order.
func fromComposition[T any](s *Shard, first, count int, describe func([]component) T) ([]T, error) {
	field := s.Layout.AtomicNumbers
	cuts, err := s.offsets(field.array)
	if err != nil {
		return nil, s.UnlessRewritten(err)
	}
	var (
		described = make([]T, count)
		numbers   []int16 // that have been read, from the calculation's first on
		parts     []component
	)
	for i := range described {
		start, end := cuts.at[first+i], cuts.at[first+i+1]
		if end-start > maxAtoms {
			_, err := Calc{s, first + i}.Array(field) // which refuses them
			return nil, err
		}
		if int64(len(numbers)) < end-start {
			if numbers, err = array.Slice[int16](cuts.array, start, min(cuts.at[first+count]-start, maxAtoms)); err != nil {
				return nil, s.UnlessRewritten(err)
			}
		}
		parts = compose(parts[:0], numbers[:end-start])
		described[i], numbers = describe(parts), numbers[end-start:]
	}
	return described, s.UnlessRewritten(nil)
}

// compose fills parts with the elements of some atoms, in Hill order.
func compose(parts []component, numbers []int16) []component {
	for _, number := range numbers {
		symbol := Symbol(number)
		if i := slices.IndexFunc(parts, func(c component) bool { return c.symbol == symbol }); i >= 0 {
			parts[i].atoms++
		} else {
			parts = append(parts, component{symbol, 1})
		}
	}
	return hillOrder(parts)
}

// hillOrder sorts alphabetically, except that carbon leads and then takes hydrogen along.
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
		if text = append(text, part.symbol...); part.atoms > 1 {
			text = strconv.AppendInt(text, int64(part.atoms), 10)
		}
	}
	return string(text)
}
