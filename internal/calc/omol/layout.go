package omol

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/npy"
)

// maxColumns is the most names that one list in the attributes may have.
const maxColumns = 4096

// A layout says which quantities a shard holds, and where.
type layout struct {
	// scalars are the values of scalars.json, in its order.
	scalars []*column
	// These fields have a row for each atom. atoms has the files of atoms/.
	atomicNumbers, coords, forces field
	atoms                         []field
	pairs                         []field
	// spins is empty without matrices.
	spins       []*spin
	hasOrbitals bool

	model          calc.Layout          // the layout as package calc sees it
	quantities     map[string]*quantity // by path
	general        []field              // the arrays of pack format 2, which uses none of the fields above
	generalLayouts rowwise.Layouts

	schema  schema
	text    string // schema as JSON, which identifies the layout
	columns map[string]*column
	arrays  []*arraySpec
	last    *arraySpec // the array that the writer writes last
}

// A spin holds the quantities of one spin channel. coefficients, gbwEnergies and
// gbwOccupations are set only if the layout has orbitals.
type spin struct {
	name                        string // "a" or "b"
	energies, occupations, fock field
	coefficients                field
	gbwEnergies, gbwOccupations field
}

// occupiedColumn names the column that counts the occupied orbitals.
func (s *spin) occupiedColumn() string { return calc.OrbitalPrefix + "nocc_" + s.name }

// A field is a quantity that is stored as a range of an array's rows. The number of
// rows differs between calculations.
type field struct {
	name     string
	array    *arraySpec
	columns  []int // of array; nil for all of it
	flat     bool  // it has one column, and is served as a vector
	triangle bool  // it is the upper triangle of a matrix
}

// An arraySpec describes what one Zarr array of a shard must look like.
type arraySpec struct {
	name    string
	part    int64      // its [cache.Key.Part], unique within the layout
	dtype   npy.DType  // zero for any floating-point type
	width   int        // of its second axis, or oneAxis
	offsets *arraySpec // the array of its offsets; nil if each calculation has one row
	// mayBeZero decides whether a missing data file can mean that the array is all
	// zeros. It is nil for an array that is never all zeros.
	mayBeZero        zeroTest
	zerosUnconfirmed bool // nothing else in the shard can confirm that it is all zeros
	orbital          bool // written by the pass that adds orbitals
}

const oneAxis = -1

var anyFloat npy.DType

// A layoutSet interns layouts, so that shards with the same schema share one.
type layoutSet struct{ byText sync.Map }

func (set *layoutSet) get(s *schema) (*layout, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	known, ok := set.byText.Load(string(text))
	if !ok {
		l, err := newLayout(s, string(text))
		if err != nil {
			return nil, err
		}
		known, _ = set.byText.LoadOrStore(l.text, l)
	}
	return known.(*layout), nil
}

func newLayout(s *schema, text string) (*layout, error) {
	if err := s.checkSchema(); err != nil {
		return nil, err
	}
	if s.Schema == generalSchema {
		return newGeneralLayout(s, text), nil
	}
	if err := s.checkNames(); err != nil {
		return nil, err
	}
	l := &layout{schema: *s, text: text, columns: make(map[string]*column), hasOrbitals: s.HasMatrices && s.MOInts != nil}
	if err := l.addColumns(); err != nil {
		return nil, err
	}
	if err := l.addAtoms(); err != nil {
		return nil, err
	}
	l.addPairs()
	if s.HasMatrices {
		l.spins = []*spin{l.newSpin("a"), l.newSpin("b")}
		l.last = l.spins[1].fock.array
	}
	for _, derived := range calc.DerivedColumns {
		if l.columns[derived.Name] == nil {
			l.columns[derived.Name] = l.composition(derived)
		}
	}
	l.model.HasBasis, l.model.IsOMol25 = s.HasMatrices, true
	l.addQuantities()
	return l, nil
}

func (s *schema) checkNames() error {
	for _, names := range [][]string{s.Floats, s.Ints, s.Flags, s.Vectors, s.AtomFloats, s.AtomShells, s.Shells, s.Pairs, s.MOInts, s.MOFloats, s.MOFlags} {
		if len(names) > maxColumns {
			return fmt.Errorf("names %d columns, over the limit of %d", len(names), maxColumns)
		}
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
			return fmt.Errorf("names a column twice in %q", names)
		}
	}
	if len(s.Pairs) == 0 || slices.ContainsFunc(s.Pairs, func(name string) bool { return strings.Contains(name, "/") }) {
		return fmt.Errorf("pair_names %q do not name arrays", s.Pairs)
	}
	return nil
}

func (l *layout) add(a arraySpec) *arraySpec {
	a.part = int64(len(l.arrays))
	a.orbital = slices.ContainsFunc([]string{"cmo_", "gbw_", "mo_"}, func(prefix string) bool { return strings.HasPrefix(a.name, prefix) })
	l.arrays = append(l.arrays, &a)
	return &a
}

func (l *layout) addOffsets(of string) *arraySpec {
	return l.add(arraySpec{name: of + "_offsets", dtype: array.Int64, width: oneAxis, mayBeZero: withoutRows})
}

// addVector adds a one-dimensional array as a field of the same name.
func (l *layout) addVector(name string, dtype npy.DType, offsets *arraySpec, mayBeZero zeroTest) field {
	return field{name: name, array: l.add(arraySpec{name: name, dtype: dtype, width: oneAxis, offsets: offsets, mayBeZero: mayBeZero})}
}

func (l *layout) addAtoms() (err error) {
	s, offsets := &l.schema, l.addOffsets("atom")
	l.atomicNumbers = l.addVector("atom_z", array.Int16, offsets, withoutGeometry)
	l.atomicNumbers.name = "atomic_numbers"

	floats := l.add(arraySpec{name: "atom_f8", dtype: array.Float64, width: len(s.AtomFloats), offsets: offsets})
	l.coords, l.forces = field{name: "coords", array: floats}, field{name: "forces", array: floats}
	for _, f := range []*field{&l.coords, &l.forces} {
		if f.columns, err = components(s.AtomFloats, f.name, []string{"x", "y", "z"}); err != nil {
			return err
		}
	}
	for i, name := range s.AtomFloats {
		if !slices.Contains(l.coords.columns, i) && !slices.Contains(l.forces.columns, i) {
			l.atoms = append(l.atoms, field{name: name, array: floats, columns: []int{i}, flat: true})
		}
	}

	shells := l.add(arraySpec{name: "atom_shell", dtype: array.Float32, width: len(s.AtomShells), offsets: offsets})
	for name := range stems(s.AtomShells) {
		columns, err := components(s.AtomShells, name, s.Shells)
		if err != nil {
			return err
		}
		l.atoms = append(l.atoms, field{name: name, array: shells, columns: columns})
	}
	return nil
}

func (l *layout) addPairs() {
	for _, name := range l.schema.Pairs {
		stored := "pair_" + name
		offsets := l.addOffsets(stored)
		index := l.add(arraySpec{name: stored + "_index", dtype: array.Int32, width: 2, offsets: offsets})
		l.last = l.add(arraySpec{name: stored + "_value", dtype: array.Float32, width: oneAxis, offsets: offsets, mayBeZero: always, zerosUnconfirmed: true})
		l.pairs = append(l.pairs, field{name: name + "_index", array: index}, field{name: name + "_value", array: l.last})
	}
}

func (l *layout) newSpin(name string) *spin {
	ragged := func(stem string, dtype npy.DType, mayBeZero zeroTest) field {
		return l.addVector(stem+"_"+name, dtype, l.addOffsets(stem+"_"+name), mayBeZero)
	}
	s := &spin{name: name, energies: ragged("eps", array.Float64, nil), fock: ragged("fock", array.Int32, nil)}
	s.fock.triangle = true
	var unoccupied zeroTest
	if name == "b" {
		unoccupied = withoutBetaElectrons
	}
	s.occupations = l.addVector("occ_"+name, array.Float64, s.energies.array.offsets, unoccupied)
	if l.hasOrbitals {
		s.coefficients = ragged("cmo", anyFloat, nil)
		s.gbwEnergies = ragged("gbw_eps", anyFloat, nil)
		s.gbwOccupations = ragged("gbw_occ", anyFloat, unoccupied)
	}
	return s
}

// stems yields each distinct stem of the names, with the number of names that have
// it. A stem is the part before the last underscore: "dipole" in "dipole_0".
func stems(names []string) iter.Seq2[string, int] {
	var order []string
	counts := make(map[string]int)
	for _, name := range names {
		stem := name[:max(strings.LastIndexByte(name, '_'), 0)]
		counts[stem]++
		if counts[stem] == 1 {
			order = append(order, stem)
		}
	}
	return func(yield func(string, int) bool) {
		for _, stem := range order {
			if !yield(stem, counts[stem]) {
				return
			}
		}
	}
}

// components returns the position of stem_suffix in names, for each suffix.
func components(names []string, stem string, suffixes []string) ([]int, error) {
	if len(suffixes) == 0 {
		return nil, fmt.Errorf("does not say which columns make up %s", stem)
	}
	positions := make([]int, len(suffixes))
	for i, suffix := range suffixes {
		positions[i] = slices.Index(names, stem+"_"+suffix)
		if positions[i] < 0 {
			return nil, fmt.Errorf("has no column %s_%s", stem, suffix)
		}
	}
	return positions, nil
}

func numerals(count int) []string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = strconv.Itoa(i)
	}
	return texts
}
