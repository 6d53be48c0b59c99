package omol

import (
	"cmp"
	"maps"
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
		lists, err := fromComposition(s, first, count, func(order []string, _ map[string]int) []string { return order })
		return Values{Kind: Words, Lists: lists}, err
	}},
	{Name: "formula", Kind: Text, derive: func(s *Shard, first, count int) (Values, error) {
		texts, err := fromComposition(s, first, count, formula)
		return Values{Kind: Text, Texts: texts}, err
	}},
}

// fromComposition describes each calculation, given its elements in Hill order
// and how many atoms each has.
func fromComposition[T any](s *Shard, first, count int, describe func(order []string, atoms map[string]int) T) ([]T, error) {
	described, atoms := make([]T, count), make(map[string]int)
	for i := range described {
		field, err := Calc{s, first + i}.Array(s.Layout.AtomicNumbers)
		if err != nil {
			return nil, err
		}
		numbers, err := array.Slice[int16](field, 0, field.Shape()[0])
		if err != nil {
			return nil, err
		}
		clear(atoms)
		for _, number := range numbers {
			atoms[Symbol(number)]++
		}
		described[i] = describe(hillOrder(atoms), atoms)
	}
	return described, nil
}

// hillOrder is alphabetical, except that carbon leads and then takes hydrogen along.
func hillOrder(atoms map[string]int) []string {
	key := func(symbol string) string {
		if atoms["C"] > 0 && (symbol == "C" || symbol == "H") {
			return " " + symbol
		}
		return symbol
	}
	return slices.SortedFunc(maps.Keys(atoms), func(a, b string) int { return cmp.Compare(key(a), key(b)) })
}

func formula(order []string, atoms map[string]int) string {
	var text strings.Builder
	for _, symbol := range order {
		text.WriteString(symbol)
		if atoms[symbol] > 1 {
			text.WriteString(strconv.Itoa(atoms[symbol]))
		}
	}
	return text.String()
}
