package basis

import (
	"cmp"
	"slices"
	"strings"
)

// An Order is a program's way to list the functions of an atom, and their
// signs. Atoms come in the same sequence in every order.
type Order int

const (
	// ORCA has the shells as in the basis file. Its m runs 0, +1,
	// −1, +2, −2 and so on, and functions with |m| ≥ 3 have the opposite sign to
	// the usual real harmonics. All other orders have the usual signs, and
	// their shells are sorted by l, stably.
	ORCA Order = iota
	// PySCF has m from −l to l, except that p is x, y, z.
	PySCF
	// E3NN has m from −l to l.
	E3NN
	// Molden has ORCA's sequence of m, except that p is x, y, z.
	Molden

	orderCount
)

// Orders are those that a calculation may be stored in, and is served in.
var Orders = []Order{ORCA, PySCF, E3NN}

// ParseOrder finds the member of [Orders] with the given name, ignoring letter case.
func ParseOrder(name string) (Order, bool) {
	i := slices.IndexFunc(Orders, func(o Order) bool { return strings.EqualFold(o.String(), name) })
	return Orders[max(i, 0)], i >= 0
}

// String returns the program's name in lower case.
func (o Order) String() string { return [...]string{"orca", "pyscf", "e3nn", "molden"}[o] }

// m returns the m of function i of a shell.
func (o Order) m(l, i int) int {
	switch {
	case l == 1 && (o == PySCF || o == Molden):
		return [...]int{1, -1, 0}[i]
	case o == PySCF || o == E3NN:
		return i - l
	case i%2 == 1:
		return (i + 1) / 2
	default:
		return -i / 2
	}
}

// orcaPlace returns where m is in a shell in ORCA's order.
func orcaPlace(m int) int {
	if m > 0 {
		return 2*m - 1
	}
	return -2 * m
}

// A Function is one basis function of an atom.
type Function struct {
	// Shell is the index of its shell within the atom, in the order that lists this function.
	Shell int
	L, M  int
	// InORCA is its index within the atom in ORCA's order.
	InORCA int
	// Negated says that it is ORCA's function times −1.
	Negated bool
}

// A layout is an element's shells and functions in one order.
type layout struct {
	shells    []*Shell
	functions []Function
	places    []int // maps an index in ORCA's order to an index in functions
}

func newLayout(e *Element, order Order) layout {
	out := layout{places: make([]int, e.size)}
	for i := range e.Shells {
		out.shells = append(out.shells, &e.Shells[i])
	}
	if order != ORCA {
		slices.SortStableFunc(out.shells, func(a, b *Shell) int { return cmp.Compare(a.L, b.L) })
	}
	for place, s := range out.shells {
		for i := range s.size() {
			m := order.m(s.L, i)
			out.places[s.first+orcaPlace(m)] = len(out.functions)
			out.functions = append(out.functions, Function{
				Shell: place, L: s.L, M: m, InORCA: s.first + orcaPlace(m), Negated: order != ORCA && hasORCASign(m),
			})
		}
	}
	return out
}

// hasORCASign reports whether ORCA's function is the usual one times −1.
func hasORCASign(m int) bool { return m >= 3 || m <= -3 }

// ShellsIn returns the element's shells in an order. They must not be changed.
func (e *Element) ShellsIn(order Order) []*Shell { return e.layouts[order].shells }

// Functions returns the element's functions in an order. They must not be changed.
func (e *Element) Functions(order Order) []Function { return e.layouts[order].functions }
