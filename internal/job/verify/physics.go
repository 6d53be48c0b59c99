package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"gonum.org/v1/gonum/mat"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/npy"
)

// Physics finds damage that still decompresses, by checking a calculation's numbers
// against each other. C_occᵀ F C_occ must be the diagonal matrix of the orbital energies,
// and CᵀSC the identity. A Fock matrix without orbitals must fit its geometry in its
// stated order of basis functions, and a stored overlap must equal the computed one.
type Physics struct {
	// Tolerance is in Hartree. If it is 0, each element gets the largest error
	// that convergence and rounding to the stored precision can cause.
	Tolerance float64

	// Each calculation is counted in one of these, by the check that it got, whether it
	// passes or fails.
	ByOrbitals atomic.Int64
	ByOrder    atomic.Int64 // it has no trusted orbitals, so only its overlap or order was checked
	Unchecked  atomic.Int64 // it has nothing that can be checked
	// HadMatrices is set once a calculation of the tier with matrices has come up.
	HadMatrices atomic.Bool
}

// memoryBudget bounds the matrices of the checks in flight, which lie outside the cache.
const memoryBudget = 256 << 20

var memory = semaphore.NewWeighted(memoryBudget)

// reserve waits until size bytes of the budget are free.
func reserve(size int64) (release func()) {
	size = min(size, memoryBudget)
	_ = memory.Acquire(context.Background(), size) // fails only with its context
	return func() { memory.Release(size) }
}

// Check returns an error if a calculation fails the checks.
func (p *Physics) Check(c calc.Calc) error {
	counter := &p.Unchecked
	defer func() { counter.Add(1) }()
	layout, err := c.Layout()
	if err != nil {
		return err
	}
	if layout.HasBasis {
		p.HadMatrices.Store(true)
	}
	trusted, err := hasTrustedOrbitals(c, layout)
	if err != nil {
		return err
	}
	if trusted {
		counter = &p.ByOrbitals
		if err := checkOrthonormal(c); err != nil && !errors.Is(err, calc.ErrNotDownloaded) {
			return err
		}
	}
	if hasOverlap, err := derive.CheckOverlap(c); hasOverlap || err != nil {
		if !trusted {
			counter = &p.ByOrder
		}
		if err != nil {
			return err
		}
	}
	for _, spin := range calc.Spins {
		checked, err := p.checkFock(c, spin, trusted)
		if checked && !trusted {
			counter = &p.ByOrder
		}
		if err != nil && !errors.Is(err, calc.ErrNotDownloaded) {
			return err
		}
	}
	return nil
}

// hasTrustedOrbitals reports whether any coefficients are stored, and not flagged as wrong.
func hasTrustedOrbitals(c calc.Calc, layout *calc.Layout) (bool, error) {
	if column := layout.Column(calc.OrbitalFlagPrefix + "mo_ok"); column != nil && !c.Shard.Lacking[column.Name] {
		if ok, _, err := c.Value(column); err != nil || ok.At(0) == false {
			return false, err
		}
	}
	for _, spin := range calc.Spins {
		if _, err := derive.OrbitalsOf(c, spin); !calc.IsAbsent(err) {
			return err == nil, err
		}
	}
	return false, nil
}

func checkOrthonormal(c calc.Calc) error {
	m, err := derive.MoleculeOf(c)
	if err != nil {
		return err
	}
	// About a ninth of the orbitals are occupied, and each needs 16 bytes for each basis
	// function.
	defer reserve(2 * int64(m.Len()) * int64(m.Len()))()
	return m.CheckOrthonormal()
}

// checkFock tests a spin's Fock matrix against its orbitals if it can, and else
// against the geometry. It reports whether either was possible.
func (p *Physics) checkFock(c calc.Calc, spin *calc.Spin, useOrbitals bool) (checked bool, err error) {
	if has, err := c.Has(spin.Fock); !has || err != nil {
		return false, err
	}
	if useOrbitals {
		if _, err = derive.OrbitalsOf(c, spin); err == nil {
			err = p.checkEnergies(c, spin)
		}
		if !calc.IsAbsent(err) {
			return true, err
		}
	}
	m, err := derive.MoleculeOf(c)
	if err != nil {
		return !errors.Is(err, calc.ErrNotDownloaded), err
	}
	if err := checkElements(c, spin.Fock); err != nil {
		return true, err
	}
	return m.CheckFock(spin.Fock, true)
}

// checkElements refuses a Fock matrix that is not finite, or has a run of zeros such as an
// unfinished download leaves. It looks for those on the diagonal. One element there may
// really round to 0, so the element before it must be 0 too.
func checkElements(c calc.Calc, path string) error {
	fock, err := c.Array(path)
	if err != nil {
		return err
	}
	n, previous := fock.Shape()[0], 1.0
	for first := int64(0); first < n*n; first += bandElements {
		band, err := array.Slice[float64](fock, first, min(bandElements, n*n-first))
		if err != nil {
			return err
		}
		for i, value := range band {
			at := first + int64(i)
			if math.IsNaN(value) || math.IsInf(value, 0) || value == 0 && previous == 0 && at%(n+1) == 0 {
				return c.Errorf("has %v as element (%d, %d) of %s", value, at/n, at%n, path)
			}
			previous = value
		}
	}
	return nil
}

func (p *Physics) checkEnergies(of calc.Calc, spin *calc.Spin) error {
	fock, fockErr := of.Array(spin.Fock)
	orbitals, orbitalsErr := of.Array(spin.OccupiedOrbitals)
	energies, _, err := calc.ReadAll[float64](of, spin.Energies)
	if err := cmp.Or(fockErr, orbitalsErr, err); err != nil || orbitals.Shape()[1] == 0 {
		return err
	}
	// C as stored and as float64, and FC.
	defer reserve(24 * array.Count(orbitals.Shape()))()
	coefficients, err := array.Values[float64](orbitals)
	if err != nil {
		return err
	}
	nbas, nocc := int(orbitals.Shape()[0]), int(orbitals.Shape()[1])
	if len(energies) < nocc {
		return of.Errorf("has %d occupied orbitals of spin %s but %d energies", nocc, spin.Name, len(energies))
	}
	c := mat.NewDense(nbas, nocc, coefficients)
	isRounded := true
	fc, err := multiply(fock, c, func(band []float64) {
		isRounded = isRounded && !slices.ContainsFunc(band, func(value float64) bool { return !array.FitsFloat32(value) })
	})
	if err != nil {
		return err
	}
	bound := roundingBound(c, fc, orbitals.DType())
	var product mat.Dense
	product.Mul(c.T(), fc)
	if isRounded {
		if bound, err = widenForFloat32(bound, fock, c); err != nil {
			return err
		}
	}
	if err := p.compare(&product, energies, bound); err != nil {
		return of.Errorf("fails for spin %s: %w", spin.Name, err)
	}
	return nil
}

// bandElements is how much of a Fock matrix is in memory at once.
const bandElements = 1 << 19

// multiply returns FC. It hands each band of F to visit first, which may change it.
func multiply(fock npy.Array, c *mat.Dense, visit func(band []float64)) (*mat.Dense, error) {
	nbas, nocc := c.Dims()
	height := min(max(bandElements/nbas, 1), nbas)
	product, band := mat.NewDense(nbas, nocc, nil), make([]float64, height*nbas)
	for top := 0; top < nbas; top += height {
		rows := min(height, nbas-top)
		if err := fock.Read(array.Bytes(band[:rows*nbas]), int64(top*nbas)); err != nil {
			return nil, err
		}
		visit(band[:rows*nbas])
		product.Slice(top, top+rows, 0, nocc).(*mat.Dense).Mul(mat.NewDense(rows, nbas, band[:rows*nbas]), c)
	}
	return product, nil
}

// roundingBound returns, for each element of CᵀFC − diag(ε), the most that
// storage can have put into it. F and ε are rounded to a micro-Hartree, and C
// to its type. The first term is what a converged SCF leaves:
//
//	10⁻⁵ + ½·10⁻⁶ (‖cᵢ‖₁‖cⱼ‖₁ + 1) + u (‖cᵢ‖₂‖Fcⱼ‖₂ + ‖cⱼ‖₂‖Fcᵢ‖₂)
func roundingBound(c, fc *mat.Dense, stored npy.DType) func(i, j int) float64 {
	const convergence, halfMicroHartree = 1e-5, 0.5e-6
	roundoff := derive.Roundoff(stored)
	_, nocc := c.Dims()
	sum, length, image := make([]float64, nocc), make([]float64, nocc), make([]float64, nocc)
	for i := range nocc {
		sum[i], length[i], image[i] = mat.Norm(c.ColView(i), 1), mat.Norm(c.ColView(i), 2), mat.Norm(fc.ColView(i), 2)
	}
	return func(i, j int) float64 {
		return convergence + halfMicroHartree*(sum[i]*sum[j]+1) + roundoff*(length[i]*image[j]+length[j]*image[i])
	}
}

// widenForFloat32 adds to a bound the most that rounding F to f4 can cause, which
// is u |C|ᵀ|F||C|. It overwrites c.
func widenForFloat32(bound func(i, j int) float64, fock npy.Array, c *mat.Dense) (func(i, j int) float64, error) {
	dropSigns := func(values []float64) {
		for i, value := range values {
			values[i] = math.Abs(value)
		}
	}
	dropSigns(c.RawMatrix().Data)
	fc, err := multiply(fock, c, dropSigns)
	if err != nil {
		return nil, err
	}
	var product mat.Dense
	product.Mul(c.T(), fc)
	roundoff := derive.Roundoff(array.Float32)
	return func(i, j int) float64 { return bound(i, j) + roundoff*product.At(i, j) }, nil
}

func (p *Physics) compare(product *mat.Dense, energies []float64, bound func(i, j int) float64) error {
	nocc, _ := product.Dims()
	for i := range nocc {
		for j := range i + 1 {
			deviation, tolerance := product.At(i, j), p.Tolerance
			if i == j {
				deviation -= energies[i]
			}
			if tolerance == 0 {
				tolerance = bound(i, j)
			}
			if math.IsNaN(deviation) || math.IsInf(deviation, 0) || math.Abs(deviation) > tolerance {
				return fmt.Errorf("element (%d, %d) of CᵀFC − diag(ε) is %.3g Eh, over the tolerance of %.3g", i, j, deviation, tolerance)
			}
		}
	}
	return nil
}
