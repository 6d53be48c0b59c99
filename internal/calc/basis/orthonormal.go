package basis

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// quickOrbitals is how many occupied orbitals QuickCheck reads, and how many
// virtual ones.
const quickOrbitals = 16

// QuickCheck tests whether some of the orbitals are orthonormal, in a fraction
// of the time that the overlap matrix takes. It takes the highest occupied
// orbitals, because they spread over several atoms and shells, and virtual ones
// from high up, where f functions have weight. Another order of the functions
// then changes the norm of their mixtures.
//
// The error is a [*NotOrthonormalError], or one from reading.
func (m Molecule) QuickCheck(o *Orbitals) error {
	chosen := o.occupiedFrom(o.Occupied - quickOrbitals)
	end := len(o.Virtual) - len(o.Virtual)/8 // the very highest are made of core functions
	chosen = append(chosen, o.Virtual[max(end-quickOrbitals, 0):end]...)
	if len(chosen) == 0 {
		return nil
	}
	// There are two mixtures, as the errors in one can cancel by chance. The first
	// keeps to occupied orbitals if there are any, since those are more precise.
	var mixtures [2]mixture
	rng := newRand()
	err := o.each(chosen, m.Len(), func(i int, c []float64) {
		bound := o.errorBound(c)
		if i < o.Occupied || o.Occupied == 0 {
			mixtures[0].add(c, bound, rng)
		}
		mixtures[1].add(c, bound, rng)
	})
	if err != nil {
		return err
	}
	// Rough integrals are faster and enough to pass. A failure is confirmed with exact ones.
	if m.checkNorms(&mixtures, rough) == nil {
		return nil
	}
	return m.checkNorms(&mixtures, exact)
}

func (m Molecule) checkNorms(mixtures *[2]mixture, level precision) error {
	vectors := make([]pair, m.Len())
	for i := range vectors {
		vectors[i] = pair{mixtures[0].coefficients[i], mixtures[1].coefficients[i]}
	}
	norms, err := m.squaredNorms(vectors, level)
	if err != nil {
		return err
	}
	for i, x := range mixtures {
		if deviation, tolerance := norms[i]/x.squaredNorm-1, 2*x.errorBound(); exceeds(deviation, tolerance) {
			return &NotOrthonormalError{What: "the squared norm of a mixture of them", Deviation: deviation, Tolerance: tolerance}
		}
	}
	return nil
}

// Check tests CᵀSC = I. It computes every element among the occupied orbitals.
// The virtual ones are eight times as many, so each is tested against a few
// mixtures of all orbitals instead. Memory is about 16 bytes for each
// coefficient of an occupied orbital.
//
// The error is a [*NotOrthonormalError], or one from reading.
func (m Molecule) Check(o *Orbitals) error {
	var mixtures []mixture
	if len(o.Virtual) > 0 {
		mixtures = make([]mixture, 4)
	} else if o.Occupied == 0 {
		return nil
	}
	// The rows of vectors are the occupied orbitals, and then the mixtures.
	vectors, bounds := mat.NewDense(o.Occupied+len(mixtures), m.Len(), nil), make([]float64, o.Occupied)
	for k := range mixtures {
		mixtures[k].coefficients = vectors.RawRowView(o.Occupied + k)
	}
	rng, weights := newRand(), make(map[int][]float64)
	err := o.each(append(o.occupiedFrom(0), o.Virtual...), m.Len(), func(i int, c []float64) {
		bound := o.errorBound(c)
		if i < o.Occupied {
			vectors.SetRow(i, c)
			bounds[i] = bound
		}
		for k := range mixtures {
			weights[i] = append(weights[i], mixtures[k].add(c, bound, rng))
		}
	})
	if err != nil {
		return err
	}
	images, err := m.applyOverlap(vectors)
	if err != nil {
		return err
	}
	if err := checkOccupied(vectors, images, bounds); err != nil {
		return err
	}
	return checkVirtual(o, mixtures, weights, images)
}

// applyOverlap returns vectors·S, and holds only a few rows of S at once.
func (m Molecule) applyOverlap(vectors *mat.Dense) (*mat.Dense, error) {
	const elementsAtOnce = 1 << 20
	count, n := vectors.Dims()
	height := min(max(elementsAtOnce/n, 1), n)
	images, buffer := mat.NewDense(count, n, nil), make([]float64, height*n)
	for top := 0; top < n; top += height {
		rows := min(height, n-top)
		if err := m.Overlap(buffer[:rows*n], top*n, ORCA); err != nil {
			return nil, err
		}
		images.Slice(0, count, top, top+rows).(*mat.Dense).Mul(vectors, mat.NewDense(rows, n, buffer[:rows*n]).T())
	}
	return images, nil
}

func checkOccupied(vectors, images *mat.Dense, bounds []float64) error {
	var product mat.Dense
	product.Mul(vectors, images.T())
	for i := range bounds {
		for j := range i + 1 {
			deviation, tolerance := product.At(i, j), bounds[i]+bounds[j]
			if i == j {
				deviation--
			}
			if exceeds(deviation, tolerance) {
				return &NotOrthonormalError{What: fmt.Sprintf("element (%d, %d) of CᵀSC", i, j), Deviation: deviation, Tolerance: tolerance}
			}
		}
	}
	return nil
}

// checkVirtual checks that the overlap of each virtual orbital with each mixture is the
// orbital's weight in that mixture. It reports the worst orbital, since one damaged orbital
// disturbs the mixtures, and so makes others fail too.
func checkVirtual(o *Orbitals, mixtures []mixture, weights map[int][]float64, images *mat.Dense) error {
	_, n := images.Dims()
	var worst error
	var worstRatio float64
	err := o.each(o.Virtual, n, func(i int, c []float64) {
		bound := o.errorBound(c)
		for k, x := range mixtures {
			overlap := floats.Dot(c, images.RawRowView(o.Occupied+k))
			deviation, tolerance := (overlap-weights[i][k])/math.Sqrt(x.squaredNorm), bound+x.errorBound()
			if ratio := math.Abs(deviation) / tolerance; exceeds(deviation, tolerance) && (worst == nil || ratio > worstRatio) {
				what := fmt.Sprintf("the overlap of virtual orbital %d with a mixture of all", i)
				worst, worstRatio = &NotOrthonormalError{What: what, Deviation: deviation, Tolerance: tolerance, OnlyVirtual: true}, ratio
			}
		}
	})
	return cmp.Or(err, worst)
}
