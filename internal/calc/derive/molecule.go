package derive

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/source"
)

// The kinds of cache entry that this package has for each calculation.
const (
	moleculeEntry = iota
	ownerEntry
	entryKinds
)

func keyOf(c calc.Calc, kind int) cache.Key {
	return cache.Key{Owner: c.Shard.Owner, Part: int64(c.Row*entryKinds + kind)}
}

// ownerOf returns the cache owner for the entries of one calculation and one purpose, such
// as the blocks of a density matrix.
func ownerOf(c calc.Calc, purpose string) cache.Owner {
	const size = 512
	owners, _ := cache.Value(c.Shard.Cache(), keyOf(c, ownerEntry), func() (*sync.Map, int, error) { return new(sync.Map), size, nil }) // the load cannot fail
	owner, _ := owners.LoadOrStore(purpose, cache.NewOwner())
	return owner.(cache.Owner)
}

// atoms are what a calculation's geometry is made from.
type atoms struct {
	numbers []int16
	coords  []float64
	// repulsion is the stored nuclear repulsion energy, from which the unit of coords is
	// inferred. If it is NaN, the unit is Å.
	repulsion float64
	inputs    source.Inputs
}

// missingForGeometry names the file that a layout lacks to have a geometry, for an error
// message. It returns "" if nothing is missing.
func missingForGeometry(l *calc.Layout) string {
	switch {
	case l.Quantity(calc.AtomicNumbers) == nil:
		return calc.AtomicNumbers
	case l.Quantity(calc.Coords) == nil:
		return calc.Coords
	case l.LacksUnit:
		return calc.ScalarsName + " that shows its unit of length"
	}
	return ""
}

// readAtoms reads a calculation's atomic numbers and coordinates. The first time in a shard
// it reads them in parallel, since each read then has to open files.
func readAtoms(c calc.Calc) (a atoms, err error) {
	layout, err := c.Layout()
	if err != nil {
		return a, err
	}
	if lack := missingForGeometry(layout); lack != "" {
		return a, c.Errorf("has no %s, which the files of --with need; export it again with that", lack)
	}
	var parts [3]source.Inputs
	a.repulsion = math.NaN()
	tasks := []func() error{
		func() (err error) { a.numbers, parts[0], err = calc.ReadAll[int16](c, calc.AtomicNumbers); return err },
		func() (err error) { a.coords, parts[1], err = calc.ReadAll[float64](c, calc.Coords); return err },
	}
	if layout.IsOMol25 {
		tasks = append(tasks, func() error {
			v, inputs, err := c.Value(calc.Repulsion)
			a.repulsion, parts[2] = v.Floats[0], inputs
			return err
		})
	}
	limit := 1
	if c.Shard.IsFirstUse(calc.OfAtoms) {
		limit = len(tasks)
	}
	if err := parallel.For(len(tasks), limit, func(i int) error { return tasks[i]() }); err != nil {
		return a, err
	}
	if len(a.coords) != 3*len(a.numbers) {
		return a, c.Errorf("has %d coordinates for %d atoms", len(a.coords), len(a.numbers))
	}
	a.inputs = source.Inputs{}.And(parts[:]...)
	return a, nil
}

func (a atoms) geometry(c calc.Calc) (*basis.Geometry, error) {
	g, err := basis.NewGeometry(a.numbers, a.coords, a.repulsion)
	if err != nil {
		return nil, c.Errorf("%w", err)
	}
	return g, nil
}

// A Molecule is a calculation's atoms with their basis functions, whose number has been
// checked against nbas. Nothing derived from it may be served before [Molecule.CheckOrder]
// has passed.
type Molecule struct {
	basis.Molecule
	// Order is that of the stored matrices.
	Order  basis.Order
	Inputs source.Inputs

	calc     calc.Calc
	checking sync.Mutex // keeps concurrent readers from each running the check
	checked  atomic.Bool
}

// MoleculeOf returns a calculation's atoms with their basis functions. It reads no
// matrix and no orbital.
func MoleculeOf(c calc.Calc) (*Molecule, error) {
	const fixedSize, sizePerAtom = 320, 72
	return cache.Value(c.Shard.Cache(), keyOf(c, moleculeEntry), func() (*Molecule, int, error) {
		m, err := readMolecule(c)
		if err != nil {
			return nil, 0, err
		}
		return m, fixedSize + sizePerAtom*len(m.Numbers), nil
	})
}

func readMolecule(c calc.Calc) (*Molecule, error) {
	stored, err := readAtoms(c)
	if err != nil {
		return nil, err
	}
	b, order, inputs, err := convention(c)
	if err != nil {
		return nil, err
	}
	nbas, nbasInputs, err := c.Value(calc.NBas)
	if err != nil {
		return nil, err
	}
	m := &Molecule{calc: c, Order: order, Inputs: stored.inputs.And(inputs, nbasInputs)}
	if m.Set, err = b.On(stored.numbers); err != nil {
		return nil, c.Errorf("is not in the basis %s: %w", b.Name, err)
	}
	// A calculation without matrices may have no nbas.
	n := nbas.At(0)
	if n != nil && n != int64(m.Len()) || m.Len() == 0 {
		return nil, c.Errorf("is not in the basis %s: nbas is %v, but that basis has %d functions for its %d atoms%s",
			b.Name, n, m.Len(), len(stored.numbers), basisThatFits(stored.numbers, nbas.Ints[0]))
	}
	m.Geometry, err = stored.geometry(c)
	return m, err
}

// basisThatFits returns a hint for an error message, which names the built-in basis sets
// that have nbas functions on these atoms. It returns "" if none does.
func basisThatFits(numbers []int16, nbas int64) string {
	fitting := slices.DeleteFunc(slices.Clone(basis.BuiltInNames), func(name string) bool {
		set, err := basis.BuiltIn(name).On(numbers)
		return err != nil || int64(set.Len()) != nbas || nbas == 0
	})
	if len(fitting) == 0 {
		return ""
	}
	return ". It would fit " + strings.Join(fitting, " or ")
}

// convention returns the basis and the order that a calculation claims.
func convention(c calc.Calc) (b *basis.Basis, order basis.Order, inputs source.Inputs, err error) {
	layout, layoutErr := c.Layout()
	basisName, inputs, basisErr := c.Value(calc.BasisName)
	orderName, _, orderErr := c.Value(calc.OrderName)
	if err := errors.Join(layoutErr, basisErr, orderErr); err != nil {
		return nil, order, inputs, err
	}
	order, isKnown := basis.ParseOrder(orderName.Texts[0])
	name := basisName.Texts[0]
	if layout.IsOMol25 && name == "" {
		name = basis.OMol25
	}
	switch {
	case name == "":
		return nil, order, inputs, c.Errorf("does not name its basis, so only its stored files can be read. A loose calculation is saved with basis=NAME, which is %s, or stands for a file NAME.json", strings.Join(basis.BuiltInNames, ", "))
	case !isKnown && (!layout.IsOMol25 || orderName.Texts[0] != ""):
		return nil, order, inputs, c.Errorf(`has no known order of basis functions (its order is %q), so only its stored files can be read. A loose calculation is saved with order="pyscf", "orca" or "e3nn"`, orderName.Texts[0])
	}
	b = basis.BuiltIn(name)
	if b != nil {
		return b, order, inputs, nil
	}
	b, fileInputs, err := readBasis(c, name)
	return b, order, inputs.And(fileInputs), err
}

// basisFiles is the cache owner of parsed basis files. Their keys are hashes of their name
// and content, so all calculations in one basis share its integral tables.
var basisFiles = cache.NewOwner()

func readBasis(c calc.Calc, name string) (*basis.Basis, source.Inputs, error) {
	const maxSize, integralsSize = 16 << 20, 1 << 20
	path := calc.BasisFile(name)
	file, err := c.Array(path)
	switch {
	case errors.Is(err, calc.ErrAbsent):
		return nil, file.Inputs, c.Errorf("is in the basis %q, which is none of %s. Put %s beside it or in a folder above it, within the source, with PySCF's mol._basis as \"basis\" and any mol._ecp as \"ecp\"",
			name, strings.Join(basis.BuiltInNames, ", "), path)
	case err != nil:
		return nil, file.Inputs, err
	case file.Shape()[0] > maxSize:
		return nil, file.Inputs, c.Errorf("has a %s of %d bytes, over the limit of %d", path, file.Shape()[0], maxSize)
	}
	text, err := array.Slice[byte](file, 0, file.Shape()[0])
	if err != nil {
		return nil, file.Inputs, err
	}
	key := cache.Key{Owner: basisFiles, Part: int64(xxhash.Sum64(text) ^ xxhash.Sum64String(name))}
	b, err := cache.Value(c.Shard.Cache(), key, func() (*basis.Basis, int, error) {
		b, err := basis.Parse(name, text)
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", path, err)
		}
		return b, 2*len(text) + integralsSize, nil
	})
	if err != nil {
		return nil, file.Inputs, c.Errorf("has a bad basis in %w", err)
	}
	return b, file.Inputs, nil
}
