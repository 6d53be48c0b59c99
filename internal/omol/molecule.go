package omol

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol/basis"
	"github.com/shardfs/shardfs/internal/source"
)

// ErrOtherBasis means that the basis of OMol25 does not fit a calculation's atoms.
var ErrOtherBasis = errors.New("is not in " + basis.Name)

// Float returns the value of a floating-point column, or NaN if the shard has no
// such column, and its inputs.
func (c Calc) Float(name string) (float64, source.Inputs, error) {
	column := &Column{Name: name, Kind: Float, Width: 1}
	v, err := c.Shard.Values(column, c.Row, 1)
	if err != nil {
		return math.NaN(), source.Inputs{}, err
	}
	inputs, err := c.Shard.ColumnInputs(column)
	return v.Floats[0], inputs, err
}

// FieldValues returns all of a calculation's values of a field, and their
// inputs.
func FieldValues[T array.Number](c Calc, f Field) ([]T, source.Inputs, error) {
	a, err := c.Array(f)
	if err != nil {
		return nil, source.Inputs{}, err
	}
	values, err := array.Values[T](a)
	return values, a.Inputs, err
}

// refusal returns an error that names the calculation and then says what is
// wrong with it.
func (c Calc) refusal(cause error) error {
	return fmt.Errorf("%s: row %d %w", c.Shard.Dir(), c.Row, cause)
}

// storedAtoms are what a calculation's geometry is made from.
type storedAtoms struct {
	numbers   []int16
	coords    []float64
	repulsion float64
	inputs    source.Inputs
}

// readAtoms reads the parts at once if the shard is cold, as each then opens files.
func (c Calc) readAtoms() (a storedAtoms, err error) {
	var parts [3]source.Inputs
	tasks := []func() error{
		func() (err error) {
			a.numbers, parts[0], err = FieldValues[int16](c, c.Shard.Layout.AtomicNumbers)
			return err
		},
		func() (err error) {
			a.coords, parts[1], err = FieldValues[float64](c, c.Shard.Layout.Coords)
			return err
		},
		func() (err error) {
			a.repulsion, parts[2], err = c.Float("e_nuc_rep")
			return err
		},
	}
	limit := len(tasks)
	if c.Shard.isCached(offsetsPart + c.Shard.Layout.Coords.array.part) {
		limit = 1
	}
	err = parallel.For(len(tasks), limit, func(i int) error { return tasks[i]() })
	a.inputs = source.Inputs{}.And(parts[:]...)
	return a, err
}

func (c Calc) geometry(a storedAtoms) (*basis.Geometry, error) {
	g, err := basis.NewGeometry(a.numbers, a.coords, a.repulsion)
	if err != nil {
		return nil, c.refusal(err)
	}
	return g, nil
}

// Geometry returns the atoms in known units, and their inputs.
// It holds in any basis with the ECPs of OMol25.
func (c Calc) Geometry() (*basis.Geometry, source.Inputs, error) {
	atoms, err := c.readAtoms()
	if err != nil {
		return nil, source.Inputs{}, err
	}
	g, err := c.geometry(atoms)
	return g, atoms.inputs, err
}

// Positions returns the atoms with their coordinates, which are converted to Å if
// e_nuc_rep shows that they are in bohr. Unlike [Calc.Geometry], it takes any others
// as they are. It also returns their inputs.
func (c Calc) Positions() (numbers []int16, coords []float64, inputs source.Inputs, err error) {
	atoms, err := c.readAtoms()
	if err != nil {
		return nil, nil, inputs, err
	}
	if len(atoms.coords) != 3*len(atoms.numbers) {
		return nil, nil, inputs, c.Shard.Damaged("atom_offsets", "changed while row %d was read", c.Row)
	}
	if basis.IsInBohr(atoms.numbers, atoms.coords, atoms.repulsion) {
		for i := range atoms.coords {
			atoms.coords[i] /= basis.BohrPerAngstrom
		}
		atoms.inputs = atoms.inputs.And(source.Shape("converted from bohr"))
	}
	return atoms.numbers, atoms.coords, atoms.inputs, nil
}

// A Molecule is a calculation whose nbas is what the basis gives for its atoms.
// Nothing derived from it may be served before [Molecule.CheckOrder] has passed.
type Molecule struct {
	basis.Molecule
	Inputs source.Inputs

	calc     Calc
	checking sync.Mutex // keeps concurrent readers from each running the check
	checked  atomic.Bool
}

// Molecule returns the calculation's atoms with their basis functions. It reads
// no matrix and no orbital.
func (c Calc) Molecule() (*Molecule, error) {
	const fixedSize, sizePerAtom = 320, 72
	return cache.Value(c.Shard.Cache(), cache.Key{Owner: c.Shard.owner, Part: moleculePart + int64(c.Row)}, func() (*Molecule, int, error) {
		m, err := c.readMolecule()
		if err != nil {
			return nil, 0, err
		}
		return m, fixedSize + sizePerAtom*len(m.Numbers), nil
	})
}

func (c Calc) readMolecule() (*Molecule, error) {
	atoms, err := c.readAtoms()
	if err != nil {
		return nil, err
	}
	nbas, nbasInputs, err := c.Int("nbas")
	if err != nil {
		return nil, err
	}
	m := &Molecule{calc: c, Inputs: atoms.inputs.And(nbasInputs)}
	if m.Set, err = basis.NewSet(atoms.numbers); err != nil {
		return nil, c.refusal(fmt.Errorf("%w: %w", ErrOtherBasis, err))
	}
	if int64(m.Len()) != nbas || nbas == 0 {
		return nil, c.refusal(fmt.Errorf("%w: nbas is %d, but that basis has %d functions for its %d atoms", ErrOtherBasis, nbas, m.Len(), len(atoms.numbers)))
	}
	m.Geometry, err = c.geometry(atoms)
	return m, err
}

// CheckOrder makes a quick test that the stored orbitals are orthonormal in ORCA's
// order, or for a spin without any, that its Fock matrix is in no other. Only a
// pass is remembered, so a read that failed is tried again.
func (m *Molecule) CheckOrder() error {
	if m.checked.Load() {
		return nil
	}
	m.checking.Lock()
	defer m.checking.Unlock()
	if m.checked.Load() {
		return nil
	}
	err := m.checkSpins(m.QuickCheck, m.checkFockOrder)
	m.checked.Store(err == nil)
	return err
}

// CheckOrthonormal tests all stored orbitals.
func (m *Molecule) CheckOrthonormal() error {
	return m.checkSpins(m.Check, func(*Spin) error { return nil })
}

func (m *Molecule) checkSpins(check func(*basis.Orbitals) error, withoutOrbitals func(*Spin) error) error {
	c := m.calc
	for _, spin := range c.Shard.Layout.Spins {
		orbitals, err := c.checkableOrbitals(spin)
		switch {
		case err != nil:
		case orbitals.Occupied+len(orbitals.Virtual) == 0:
			err = withoutOrbitals(spin)
		default:
			err = check(orbitals)
		}
		if _, ok := errors.AsType[*basis.NotOrthonormalError](err); ok {
			err = c.refusal(fmt.Errorf("has orbitals of spin %s that are %w", spin.Name, err))
		}
		if err := c.Shard.UnlessRewritten(err); err != nil {
			return err
		}
	}
	return nil
}

// checkableOrbitals returns the stored orbitals that have to be orthonormal. Of
// a shard that was downloaded in part, it returns those that are known to be such.
func (c Calc) checkableOrbitals(spin *Spin) (*basis.Orbitals, error) {
	if !c.Shard.Layout.HasOrbitals {
		return &basis.Orbitals{}, nil
	}
	if rows, err := c.Rows(spin.Coefficients); errors.Is(err, ErrNotDownloaded) || rows == 0 && err == nil {
		return &basis.Orbitals{}, nil
	}
	stored, err := c.storedOrbitals(spin)
	if err != nil {
		return nil, err
	}
	orbitals := &basis.Orbitals{Roundoff: Roundoff(stored.array.DType()), Read: func(dst []float64, first int) error {
		return array.ReadAs(c.Shard.Cache(), stored.array, dst, stored.first+int64(first)*stored.nbas)
	}}
	switch occupied, err := c.occupiedOrbitals(spin); {
	case errors.Is(err, ErrNotDownloaded):
		orbitals.Occupied = 1 // the lowest is never dropped
	case err != nil:
		return nil, err
	default:
		orbitals.Occupied = int(occupied.orbitals)
	}
	if int64(orbitals.Occupied) < stored.orbitals {
		orbitals.Virtual, err = c.keptOrbitals(spin, orbitals.Occupied, int(stored.orbitals))
	}
	return orbitals, err
}

// keptOrbitals lists the orbitals in [from, to) that ORCA did not drop. The
// dropped ones have the energy 0.
func (c Calc) keptOrbitals(spin *Spin, from, to int) (kept []int, err error) {
	energies, _, err := FieldValues[float64](c, spin.GBWEnergies)
	if errors.Is(err, ErrNotDownloaded) {
		return nil, nil
	}
	for i := from; i < min(to, len(energies)); i++ {
		if energies[i] != 0 {
			kept = append(kept, i)
		}
	}
	return kept, err
}
