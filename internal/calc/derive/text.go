package derive

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/chemfile"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
)

// Scalars returns the content of scalars.json.
func Scalars(c calc.Calc) ([]byte, source.Inputs, error) {
	text, inputs, err := pythonScalars(c)
	if err != nil {
		return nil, inputs, err
	}
	return strictDocument(text), inputs, nil
}

func scalarsJSON(c calc.Calc) (Text, error) {
	text, inputs, err := pythonScalars(c)
	if err != nil {
		return textOf(nil, inputs), err
	}
	file := textOf(strictDocument(text), inputs)
	if pyjson.HasInfinity(text) {
		file.Loss = c.Errorf("has an infinite scalar, which would be null in %s. `shardfs pack` keeps it", calc.ScalarsName)
	}
	return file, nil
}

// pythonScalars returns the scalars as JSON that may have a bare NaN or Infinity.
func pythonScalars(c calc.Calc) ([]byte, source.Inputs, error) {
	scalars, inputs, err := c.Shard.Scalars(c.Row)
	return pyjson.Append(nil, scalars), inputs, err
}

func strictDocument(text []byte) []byte { return pyjson.Indent(pyjson.Strict(text)) }

// GeometryName is the file with the atoms in the extended XYZ format, whose unit is Å.
const GeometryName = "geometry.xyz"

// geometryXYZ returns the content of [GeometryName]. It converts the coordinates if the
// nuclear repulsion shows that they are in bohr. Unlike [MoleculeOf], it accepts coordinates
// that fit neither unit, and leaves them unchanged.
func geometryXYZ(c calc.Calc) (Text, error) {
	a, err := readAtoms(c)
	if err != nil {
		return Text{}, err
	}
	if basis.IsInBohr(a.numbers, a.coords, a.repulsion) {
		for i := range a.coords {
			a.coords[i] /= basis.BohrPerAngstrom
		}
		a.inputs = a.inputs.And(source.Shape("converted from bohr"))
	}
	text := fmt.Appendf(nil, "%d%s", len(a.numbers), xyzComment)
	for i, number := range a.numbers {
		text = appendAtom(text, number, a.coords[3*i:])
	}
	return textOf(text, a.inputs), nil
}

const xyzComment = "\nProperties=species:S:1:pos:R:3 pbc=\"F F F\"\n"

func appendAtom(text []byte, number int16, at []float64) []byte {
	return fmt.Appendf(text, "%-2s %16s %16s %16s\n", basis.Symbol(number), coordinate(at[0]), coordinate(at[1]), coordinate(at[2]))
}

func coordinate(value float64) string {
	if math.IsNaN(value) {
		return "nan"
	}
	return strconv.FormatFloat(value, 'f', 8, 64)
}

// MaxNarrowCoordinate is the largest coordinate that fits its column of [GeometryName], with
// a sign and 8 decimals.
const MaxNarrowCoordinate = 999_999

var atomLineSize = int64(len(appendAtom(nil, 1, make([]float64, 3))))

// GeometrySize returns the size of [GeometryName], provided that no coordinate exceeds
// [MaxNarrowCoordinate] in magnitude.
func GeometrySize(atoms int64) int64 {
	return int64(len(strconv.FormatInt(atoms, 10))+len(xyzComment)) + atoms*atomLineSize
}

// pyscfMolecule returns the content of mol.json. A missing charge defaults to 0, and a
// missing multiplicity to the lowest possible. OMol25 always records both, so there a
// missing value is an error.
func pyscfMolecule(c calc.Calc) (Text, error) {
	m, err := MoleculeOf(c)
	if err != nil {
		return Text{}, err
	}
	layout, layoutErr := c.Layout()
	charges, inputs, chargeErr := c.Value(calc.Charge)
	multiplicities, _, err := c.Value(calc.Multiplicity) // its inputs are those of the charge
	if err := cmp.Or(layoutErr, chargeErr, err); err != nil {
		return Text{}, err
	}
	charge, hasCharge := charges.At(0).(int64)
	multiplicity, hasMultiplicity := multiplicities.At(0).(int64)
	electrons := -charge
	for _, e := range m.Elements {
		electrons += int64(e.Charge())
	}
	if !hasMultiplicity {
		multiplicity = 1 + electrons&1
	}
	if multiplicity < 1 || layout.IsOMol25 && (!hasCharge || !hasMultiplicity) {
		return Text{}, c.Errorf("has charge %v and mult %v, so its electrons are unknown", charges.At(0), multiplicities.At(0))
	}
	text := textOf(chemfile.PySCF(m.Molecule, charge, multiplicity), m.Inputs.And(inputs))
	text.Check = m.CheckOrder
	if layout.IsOMol25 {
		return text, nil
	}
	return text, checkOccupied(c, (electrons+multiplicity-1)/2)
}

// checkOccupied returns an error unless the number of occupied alpha orbitals equals
// electrons, the number that mol.json implies. A mismatch means that the charge was not
// saved, or that the calculation did not use the basis's ECP.
func checkOccupied(c calc.Calc, electrons int64) error {
	path := calc.Spins[0].OccupiedOrbitals
	if !hasForm(c, path, calc.Coefficients) {
		return nil
	}
	orbitals, err := c.Array(path)
	if err != nil || orbitals.Shape()[1] == electrons {
		return err
	}
	return c.Errorf("has %d orbitals in %s, but its charge, its mult and the ECPs of its basis leave %d alpha electrons. Save it with its true charge and mult, or with a basis file",
		orbitals.Shape()[1], path, electrons)
}

func structure(c calc.Calc) (Text, error) {
	a, err := readAtoms(c)
	if err != nil {
		return Text{}, err
	}
	var s chemfile.Structure
	if s.Geometry, err = a.geometry(c); err != nil {
		return Text{}, err
	}
	forces, inputs, err := calc.ReadAll[float64](c, calc.Forces)
	if err != nil && !errors.Is(err, calc.ErrAbsent) {
		return Text{}, err
	}
	inputs = a.inputs.And(inputs)
	var values []calc.Values
	for _, column := range []*calc.Column{calc.TotalEnergy, calc.Charge, calc.Multiplicity, calc.CalcID} {
		v, more, err := c.Value(column)
		if err != nil {
			return Text{}, err
		}
		values, inputs = append(values, v), inputs.And(more)
	}
	s.Forces, s.Energy, s.Multiplicity, s.ID = forces, values[0].Floats[0], values[2].Ints[0], values[3].Texts[0]
	if !values[1].IsMissing(0) {
		s.Charge = &values[1].Ints[0]
	}
	if math.IsInf(s.Energy, 0) { // a copy that lacks the energy must not pass for this file
		inputs = inputs.And(source.Shape("infinite energy"))
	}
	return textOf(s.ExtXYZ(), inputs), nil
}

func moldenFiles(l *calc.Layout, _ []File) []File {
	alpha := calc.Spins[0]
	if !l.HasBasis || lastOf(l, alpha.AllOrbitals, alpha.OccupiedOrbitals) == "" || l.Quantity(alpha.AllEnergies) == nil || l.Quantity(alpha.AllOccupations) == nil {
		return nil
	}
	hasCoefficients := func(c calc.Calc) (bool, error) {
		for _, spin := range calc.Spins {
			if _, err := OrbitalsOf(c, spin); !errors.Is(err, calc.ErrAbsent) {
				return err == nil, err
			}
		}
		return false, nil
	}
	return []File{{Path: "orbitals.molden", Present: hasCoefficients, Text: molden}}
}

func molden(c calc.Calc) (Text, error) {
	m, err := MoleculeOf(c)
	if err != nil {
		return Text{}, err
	}
	var spins []chemfile.SpinOrbitals
	inputs := m.Inputs
	for _, spin := range calc.Spins {
		orbitals, more, err := moldenOrbitals(c, spin)
		if errors.Is(err, calc.ErrNotDownloaded) && spin != calc.Spins[0] {
			err = unlessRestricted(c, err)
		}
		if err != nil {
			return Text{}, err
		}
		if orbitals.Count > 0 {
			spins, inputs = append(spins, orbitals), inputs.And(more)
		}
	}
	if slices.ContainsFunc(m.Elements, func(e *basis.Element) bool { return e.CoreElectrons > 0 }) {
		inputs = inputs.And(source.Shape("charges less their ECPs"))
	}
	return Text{Content: chemfile.NewMolden(m.Molecule, m.Order, spins), Inputs: inputs, Check: m.CheckOrder}, nil
}

// unlessRestricted returns cause, an error about missing beta orbitals, unless the
// calculation is restricted (RHF) and so has none.
func unlessRestricted(c calc.Calc, cause error) error {
	v, _, err := c.Value(calc.HFType)
	if err != nil || v.Texts[0] == "RHF" {
		return err
	}
	return cause
}

// moldenOrbitals describes a spin's orbitals for a Molden file, without reading their
// coefficients yet. Count is 0 if the spin has none.
func moldenOrbitals(c calc.Calc, spin *calc.Spin) (o chemfile.SpinOrbitals, inputs source.Inputs, err error) {
	stored, err := OrbitalsOf(c, spin)
	if errors.Is(err, calc.ErrAbsent) {
		return o, inputs, nil
	}
	if err != nil {
		return o, inputs, err
	}
	count, inputs := stored.Shape()[0], stored.Inputs
	var levels [2]calc.Array
	for i, path := range []string{spin.AllEnergies, spin.AllOccupations} {
		levels[i], err = c.Array(path)
		if errors.Is(err, calc.ErrAbsent) || err == nil && (array.Count(levels[i].Shape()) < count || !array.IsReal(levels[i].DType())) {
			err = c.Errorf("has no number in %s for each of its %d orbitals", path, count)
		}
		if err != nil {
			return o, inputs, err
		}
		inputs = inputs.And(levels[i].Inputs)
	}
	dtype, groups := stored.DType(), grouped(c, stored, count, "orbitals "+spin.Name)
	return chemfile.SpinOrbitals{
		Beta: spin != calc.Spins[0], Count: int(count), DType: dtype,
		Read: func(dst []float64, orbital int) error {
			return groups.Visit(int64(orbital), int64(orbital)+1, func(first int64, rows []byte) error {
				array.ConvertInto(dst, rows[(orbital-int(first))*len(dst)*dtype.Size:], dtype)
				return nil
			})
		},
		Level: func(orbital int) (energy, occupation float64, err error) {
			var values [2]float64
			for i := 0; i < len(levels) && err == nil; i++ {
				err = array.ReadAs(c.Shard.Cache(), levels[i], values[i:i+1], int64(orbital))
			}
			return values[0], values[1], err
		},
	}, inputs, nil
}
