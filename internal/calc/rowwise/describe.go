package rowwise

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A checkedRecord is a record that has been checked, and converted to the model's
// types and units.
type checkedRecord struct {
	*Record
	cells  []cell
	layout *calc.Layout
}

func (r *Record) file(path string) *File {
	if i := slices.IndexFunc(r.Files, func(f File) bool { return f.Path == path }); i >= 0 {
		return &r.Files[i]
	}
	return nil
}

// checkRecord checks and converts r in place. Its errors are worded to follow the
// name of the calculation.
func checkRecord(r *Record, location string, opts Options) (*checkedRecord, error) {
	first := []string{calc.AtomicNumbers, calc.Coords, calc.Forces}
	rank := func(f File) uint { return uint(slices.Index(first, f.Path)) } // as a uint, -1 sorts last
	slices.SortFunc(r.Files, func(a, b File) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Path, b.Path)) })
	for _, f := range r.Files {
		if f.Err != nil && (slices.Contains(first, f.Path) || isNamedAsSquare(f.Path) || isNamedAsOrbitals(f.Path)) {
			return nil, fmt.Errorf("needs %s: %w", f.Path, f.Err)
		}
	}
	if err := r.convertAtoms(location, opts.Cache); err != nil {
		return nil, err
	}
	quantities, err := r.convertMatrices(opts.Cache)
	if err != nil {
		return nil, err
	}
	if name := r.Text(calc.BasisName.Name); name != basis.Spell(name) {
		r.Set(calc.BasisName.Name, basis.Spell(name))
	}
	if order, ok := basis.ParseOrder(r.Text(calc.OrderName.Name)); ok {
		r.Set(calc.OrderName.Name, order.String())
	}
	d := &checkedRecord{Record: r, cells: cellsOf(r.Scalars, r.IsOMol25)}
	d.layout = opts.Layouts.of(d.cells, quantities, opts.HasBasis, r.IsOMol25)
	return d, nil
}

// allCells returns the cells after computing the values of [Record.SetLater].
func (d *checkedRecord) allCells() ([]cell, error) {
	all := make([]cell, 0, len(d.cells))
	for _, c := range d.cells {
		text, err := d.resolve(c.Name, c.text)
		if err != nil {
			return nil, err
		}
		if text != c.text {
			c.value, _ = text.Text()
			c.text = text
		}
		if text != "" {
			all = append(all, c)
		}
	}
	return all, nil
}

// setCount sets a scalar that follows from the shape of the file of, and fails if
// the record states another value. OMol25's scalars are left alone, except that a
// numeric nbas is checked.
func (r *Record) setCount(key string, count int64, of string) error {
	stated, err := strconv.ParseFloat(string(r.Scalar(key)), 64)
	isNumber := err == nil
	switch {
	case r.IsOMol25 && (key != calc.NBas.Name || !isNumber):
	case r.Scalar(key) != "" && (!isNumber || stated != float64(count)):
		return fmt.Errorf("has %s = %.40s, but %s gives %d", key, r.Scalar(key), of, count)
	default:
		r.Set(key, count)
	}
	return nil
}

func wrongArray(f *File, want string) error {
	return fmt.Errorf("has %v of shape %v in %s, want %s", f.DType(), f.Shape(), f.Path, want)
}

func (r *Record) convertAtoms(location string, c *cache.Cache) error {
	numbers, coords := r.file(calc.AtomicNumbers), r.file(calc.Coords)
	for _, name := range []string{calc.AtomicNumbers, calc.Coords} {
		if r.file(name) == nil && !r.MayLackAtoms {
			return fmt.Errorf("has no %s, which every calculation needs", strings.TrimSuffix(name, ".npy"))
		}
	}
	atoms := int64(-1)
	if numbers != nil {
		if len(numbers.Shape()) != 1 || !array.IsReal(numbers.DType()) || numbers.Shape()[0] > calc.MaxAtoms {
			return wrongArray(numbers, fmt.Sprintf("an integer for each of up to %d atoms", calc.MaxAtoms))
		}
		atoms = numbers.Shape()[0]
		if numbers.DType() != array.Int16 || !r.IsOMol25 { // OMol25 may store a placeholder for a missing element
			numbers.Array = asAtomicNumbers(numbers.Array, location, c)
		}
		if err := r.setCount("n_atoms", atoms, calc.AtomicNumbers); err != nil {
			return err
		}
	}
	for _, f := range []*File{coords, r.file(calc.Forces)} {
		if f == nil {
			continue
		}
		if shape := f.Shape(); len(shape) != 2 || shape[1] != 3 || atoms >= 0 && shape[0] != atoms || !array.IsReal(f.DType()) {
			return wrongArray(f, fmt.Sprintf("three numbers for each of %d atoms", max(atoms, 0)))
		}
		f.Array = asFloat64(f.Array, c)
	}
	return r.convertUnit(coords)
}

// LengthUnit is the scalar that names the unit of the coordinates.
const LengthUnit = "length_unit"

// UnknownUnit is the value of [LengthUnit] in an export that has lost the scalars
// that showed the unit.
const UnknownUnit = "unknown"

// convertUnit converts coords, which may be nil, to Å, and updates [LengthUnit].
func (r *Record) convertUnit(coords *File) error {
	const key = LengthUnit
	switch unit := strings.ToLower(r.Text(key)); {
	case r.Scalar(key) == "", r.Text(key) == UnknownUnit, slices.Contains([]string{"angstrom", "ångström", "ang", "å"}, unit):
		return nil
	case !slices.Contains([]string{"bohr", "au"}, unit):
		return fmt.Errorf(`has %s = %.40s, want "angstrom" or "bohr"`, key, r.Scalar(key))
	}
	r.Set(key, "angstrom")
	if coords == nil {
		return nil
	}
	stored := coords.Array
	coords.Inputs = coords.Inputs.And(r.Inputs, source.Shape("converted from bohr"))
	coords.Array = array.New(array.Float64, stored.Shape(), func(dst []byte, first int64) error {
		err := stored.Read(dst, first)
		for i, value := range array.As[float64](dst) {
			array.As[float64](dst)[i] = value / basis.BohrPerAngstrom
		}
		return err
	})
	return nil
}

func asFloat64(a npy.Array, c *cache.Cache) npy.Array {
	if a.DType() == array.Float64 {
		return a
	}
	wide := array.New(array.Float64, a.Shape(), func(dst []byte, first int64) error { return array.ReadAs(c, a, array.As[float64](dst), first) })
	if a.DType() == array.Float32 {
		return array.WithRounded(wide, func() npy.Array { return a })
	}
	return wide
}

func asAtomicNumbers(a npy.Array, location string, c *cache.Cache) npy.Array {
	return array.New(array.Int16, a.Shape(), func(dst []byte, first int64) error {
		numbers := array.As[int16](dst)
		stored := make([]float64, len(numbers))
		if err := array.ReadAs(c, a, stored, first); err != nil {
			return err
		}
		for i, value := range stored {
			if value != math.Trunc(value) || value < 0 || value > basis.MaxNumber {
				return fmt.Errorf("%s: %v in %s is no atomic number", location, value, calc.AtomicNumbers)
			}
			numbers[i] = int16(value)
		}
		return nil
	})
}

func isNamedAsSquare(at string) bool {
	name := path.Base(at)
	return calc.IsArray(name) && (strings.HasPrefix(name, "fock_") || strings.HasPrefix(name, "density_") || name == calc.Overlap)
}

func isNamedAsOrbitals(at string) bool {
	name := path.Base(at)
	return slices.ContainsFunc(calc.Spins, func(s *calc.Spin) bool { return name == s.AllOrbitals || name == s.OccupiedOrbitals })
}

// formOf infers the form of a file from its name and shape.
func formOf(f *File) (calc.Form, error) {
	if f.Array == nil { // f.Err is set instead
		return calc.Plain, nil
	}
	shape, isNamedSo := f.Shape(), isNamedAsSquare(f.Path)
	isMatrix := len(shape) == 2 && shape[0] > 0 && shape[0] <= calc.MaxBasis
	isFock := slices.ContainsFunc(calc.Spins, func(s *calc.Spin) bool { return f.Path == s.Fock })
	switch isSquare := isMatrix && shape[0] == shape[1]; {
	case isNamedAsOrbitals(f.Path) && isMatrix && f.DType().Kind == npy.Float:
		return calc.Coefficients, nil
	case isNamedSo && isSquare && array.IsReal(f.DType()):
		return calc.Square, nil
	case isFock && len(shape) == 3 && shape[0] == 2 && shape[1] == shape[2]: // as PySCF gives an open shell
		return calc.Plain, wrongArray(f, "a square matrix. For two spins, save F[0] as fock_a and F[1] as fock_b")
	case isFock, isNamedSo && isSquare:
		return calc.Plain, wrongArray(f, "a square matrix of real numbers")
	}
	return calc.Plain, nil
}

func (r *Record) convertMatrices(c *cache.Cache) (quantities []calc.Quantity, err error) {
	var first *File
	for i := range r.Files {
		f := &r.Files[i]
		form, err := formOf(f)
		switch {
		case err != nil:
			return nil, err
		case i > 0 && f.Path == r.Files[i-1].Path, f.Path == calc.ScalarsName:
			return nil, fmt.Errorf("has %s twice", f.Path)
		case form != calc.Plain && first == nil:
			first = f
		case form != calc.Plain && f.Shape()[0] != first.Shape()[0]:
			return nil, fmt.Errorf("has %d basis functions in %s, but %d in %s", first.Shape()[0], first.Path, f.Shape()[0], f.Path)
		}
		if form == calc.Square {
			f.Array = asFloat64(f.Array, c)
		}
		quantities = append(quantities, calc.Quantity{Path: f.Path, Form: form})
	}
	if first == nil {
		return quantities, nil
	}
	if r.Scalar(calc.NBas.Name) == "" {
		r.Inputs = r.Inputs.And(first.Inputs)
	}
	return quantities, r.setCount(calc.NBas.Name, first.Shape()[0], first.Path)
}
