package basis

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
)

// Orbitals are the stored orbitals of one spin, in ORCA's order.
type Orbitals struct {
	// Occupied is the number of occupied orbitals, which come first.
	Occupied int
	// Virtual lists the indexes of the unoccupied orbitals. It omits those that were dropped for
	// linear dependence, since they need not be normalised.
	Virtual []int
	// Roundoff is the largest relative error of a stored coefficient.
	Roundoff float64
	// Read fills dst with the coefficients of whole orbitals, from first on.
	Read func(dst []float64, first int) error
}

// orbitalBuffers lets checks reuse buffers, which avoids page faults.
var orbitalBuffers = sync.Pool{New: func() any { return new([]float64) }}

// each calls visit with the n coefficients of each listed orbital. It reads
// neighbours together, since a read may be a request to a server.
func (o *Orbitals) each(listed []int, n int, visit func(orbital int, c []float64)) error {
	const elementsAtOnce = 1 << 18
	pooled := orbitalBuffers.Get().(*[]float64)
	defer orbitalBuffers.Put(pooled)
	for len(listed) > 0 {
		count := 1
		for count < len(listed) && listed[count] == listed[0]+count && count*n < elementsAtOnce {
			count++
		}
		*pooled = slices.Grow((*pooled)[:0], count*n)
		buffer := (*pooled)[:count*n]
		if err := o.Read(buffer, listed[0]); err != nil {
			return err
		}
		for k, orbital := range listed[:count] {
			visit(orbital, buffer[k*n:][:n])
		}
		listed = listed[count:]
	}
	return nil
}

// occupiedFrom lists the occupied orbitals from first on.
func (o *Orbitals) occupiedFrom(first int) (listed []int) {
	for i := max(first, 0); i < o.Occupied; i++ {
		listed = append(listed, i)
	}
	return listed
}

// A NotOrthonormalError says that CᵀSC is not the identity.
type NotOrthonormalError struct {
	// What names the quantity that is wrong, for the message.
	What                 string
	Deviation, Tolerance float64
	// OnlyVirtual says that the occupied orbitals are orthonormal.
	OnlyVirtual bool
}

func (e *NotOrthonormalError) Error() string {
	return fmt.Sprintf("%s is off by %.3g, over the tolerance of %.3g", e.What, e.Deviation, e.Tolerance)
}

// exceeds reports whether a deviation is over the tolerance, NaN or infinite.
func exceeds(deviation, tolerance float64) bool {
	return math.IsNaN(deviation) || math.IsInf(deviation, 0) || math.Abs(deviation) > tolerance
}

// errorBound returns an orbital's share of the tolerance for an element of CᵀSC,
// which is the sum of the shares of its two orbitals:
//
//	u‖c‖₁ + 10⁻⁵·max(‖c‖₂, 1)
//
// The first term bounds the effect of rounding c, since no basis function
// overlaps a normalised orbital by more than 1. The second allows for
// coordinates that were printed with six decimals, with a margin of ten.
func (o *Orbitals) errorBound(c []float64) float64 {
	return o.Roundoff*floats.Norm(c, 1) + 1e-5*max(math.Sqrt(floats.Dot(c, c)), 1)
}

// A mixture is a sum of orbitals with random weights. If they are orthonormal,
// its overlap with each is that orbital's weight, so one mixture tests many.
type mixture struct {
	coefficients []float64
	squaredNorm  float64 // the value that is expected if the orbitals are orthonormal
	squaredError float64 // the orbitals' errors are independent, so their squares add up
}

// add adds an orbital to the mixture and returns its weight. A less precise orbital gets a
// smaller weight.
func (x *mixture) add(c []float64, errorBound float64, rng *rand.Rand) float64 {
	weight := (0.5 + rng.Float64()) * minusOneTo(rng.IntN(2)) / errorBound
	if x.coefficients == nil {
		x.coefficients = make([]float64, len(c))
	}
	floats.AddScaled(x.coefficients, weight, c)
	x.squaredNorm += weight * weight
	x.squaredError += weight * weight * errorBound * errorBound
	return weight
}

func (x *mixture) errorBound() float64 { return math.Sqrt(x.squaredError / x.squaredNorm) }

// newRand has a fixed seed, so a calculation gets the same verdict every time.
func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }
