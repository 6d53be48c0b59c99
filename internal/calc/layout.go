package calc

import (
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// These quantities have the same path and meaning in every format.
const (
	AtomicNumbers = "atomic_numbers.npy" // i2, one for each atom
	Coords        = "coords.npy"         // f8 (atoms, 3)
	Forces        = "forces.npy"         // f8 (atoms, 3), in Hartree/bohr
	Overlap       = "overlap.npy"
	// ScalarsName is the file that holds [Reader.Scalars]. It is not a quantity.
	ScalarsName = "scalars.json"
)

// BasisFile returns the path of the quantity that holds a basis which is not built in.
func BasisFile(name string) string { return filename.Of(name) + ".json" }

// A Spin has the paths of the quantities of one spin channel.
type Spin struct {
	Name          string
	Fock, Density string
	// Energies is the orbital energies, as the program printed them.
	Energies string
	// The coefficients of all orbitals, and of the occupied ones.
	AllOrbitals, OccupiedOrbitals string
	// The energies and occupations that go with AllOrbitals, and the occupations
	// that go with OccupiedOrbitals.
	AllEnergies, AllOccupations, OccupiedOccupations string
}

// Spins are alpha and beta. A restricted calculation has only the first.
var Spins = []*Spin{newSpin("a"), newSpin("b")}

func newSpin(name string) *Spin {
	path := func(stem string) string { return stem + "_" + name + ".npy" }
	return &Spin{
		Name: name, Fock: path("fock"), Density: path("density"), Energies: path("eps"),
		AllOrbitals: path("C"), OccupiedOrbitals: path("C_occ"),
		AllEnergies: path("gbw_eps"), AllOccupations: path("gbw_occ"), OccupiedOccupations: path("cocc_occ"),
	}
}

// A Form says what the axes of a quantity stand for.
type Form int

const (
	// Plain is any array that does not depend on the order of basis functions.
	Plain Form = iota
	// Square is a float64 matrix with a row and a column for each basis function.
	Square
	// Coefficients have a row for each basis function and a column for each orbital.
	Coefficients
)

// A Quantity is an array that is served as a file of a calculation.
type Quantity struct {
	Path string // within the calculation
	Form Form
	// Optional is set if not every calculation of the layout has it.
	Optional bool
}

// IsArray reports whether the file at a path is served as a .npy file. Any other
// quantity is an array of bytes, which are served as they are.
func IsArray(path string) bool { return strings.HasSuffix(path, ".npy") }

// A Layout says which columns and quantities some calculations have. Calculations
// that are alike share one, and it must not be changed.
type Layout struct {
	// Columns are the values of scalars.json, in its order.
	Columns    []*Column
	Quantities []Quantity
	// HasBasis is false in the tier without matrices.
	HasBasis bool
	// IsOMol25 is set for calculations that follow the conventions of OMol25. They use
	// its basis and ORCA's order unless their scalars say otherwise. Their coordinates
	// need not be in Å: the unit is inferred from e_nuc_rep.
	IsOMol25 bool
	// LacksUnit is set if the unit of the coordinates is unknown.
	LacksUnit bool
}

// HasOMol25Keys reports whether scalars were copied from an OMol25 store, which is
// the only source that has the strings rel_path and hftyp. Exports and packs need
// this test, because they can hold calculations from any source.
func HasOMol25Keys(scalars []pyjson.RawMember) bool {
	hasText := func(column *Column) bool {
		return slices.ContainsFunc(scalars, func(m pyjson.RawMember) bool { return m.Key == column.Name && m.Value[0] == '"' })
	}
	return hasText(RelPath) && hasText(HFType)
}

// Column returns the column of that name, the derived ones included, or nil.
func (l *Layout) Column(name string) *Column {
	for _, columns := range [][]*Column{l.Columns, DerivedColumns} {
		if i := slices.IndexFunc(columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
			return columns[i]
		}
	}
	return nil
}

// Quantity returns the quantity at a path, or nil.
func (l *Layout) Quantity(path string) *Quantity {
	if i := slices.IndexFunc(l.Quantities, func(q Quantity) bool { return q.Path == path }); i >= 0 {
		return &l.Quantities[i]
	}
	return nil
}

// HasArrayFor reports whether the layout lacks a column, but has an array of its name.
func (l *Layout) HasArrayFor(column *Column) bool {
	return l.Quantity(column.Name+".npy") != nil && l.Column(column.Name) == nil
}

// CountOMol25 returns how many of the layouts follow the conventions of OMol25.
func CountOMol25(layouts []*Layout) (count int) {
	for _, l := range layouts {
		if l.IsOMol25 {
			count++
		}
	}
	return count
}

// Union returns a layout with every column and quantity of the given layouts. A
// column that holds integers in some of them and floats in others holds floats, and one
// that has a sentinel in some of them has it too.
func Union(layouts []*Layout) *Layout {
	if len(layouts) == 1 {
		return layouts[0]
	}
	union, positions, paths := &Layout{}, make(map[string]int), make(map[string]bool)
	for _, l := range layouts {
		union.HasBasis, union.IsOMol25 = union.HasBasis || l.HasBasis, union.IsOMol25 || l.IsOMol25
		for _, column := range l.Columns {
			switch i, found := positions[column.Name]; {
			case !found:
				positions[column.Name], union.Columns = len(union.Columns), append(union.Columns, column)
			case column.HasSentinel && column.Kind == union.Columns[i].Kind:
				union.Columns[i] = column
			default:
				union.Columns[i] = Wider(union.Columns[i], column)
			}
		}
		for _, q := range l.Quantities {
			if !paths[q.Path] {
				paths[q.Path], union.Quantities = true, append(union.Quantities, Quantity{q.Path, q.Form, true})
			}
		}
	}
	return union
}
