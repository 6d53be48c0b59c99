package omol

import (
	"math"
	"path"
	"sort"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/matrix"
	"github.com/shardfs/shardfs/npy"
)

// A compaction says how pack format 2 shrinks a square matrix, without loss.
type compaction struct {
	// Triangle says that only the upper triangle is stored, row by row.
	Triangle bool `json:"triangle,omitempty"`
	// MicroHartree says that the stored numbers are whole, and are to be multiplied by 1e-6.
	MicroHartree bool `json:"micro_hartree,omitempty"`
}

// bandElements is how much of a matrix is in memory at once.
const bandElements = 1 << 17

// toMicroHartree converts Hartree to whole micro-Hartree. Adding 0 turns −0 into 0,
// since the integers of format 1 have no −0.
func toMicroHartree(value float64) float64 { return math.RoundToEven(value*(1/microHartree)) + 0 }

func fromMicroHartree(stored float64) float64 { return stored * microHartree }

func roundToMicroHartree(value float64) float64 { return fromMicroHartree(toMicroHartree(value)) }

func isFock(q calc.Quantity) bool {
	return q.Form == calc.Square && strings.HasPrefix(path.Base(q.Path), "fock_")
}

// mapped returns an array of f8 with a function applied to each element.
func mapped(a npy.Array, apply func(float64) float64) npy.Array {
	return array.New(array.Float64, a.Shape(), func(dst []byte, first int64) error {
		err := a.Read(dst, first)
		for i, value := range array.As[float64](dst) {
			array.As[float64](dst)[i] = apply(value)
		}
		return err
	})
}

// compactionOf finds the compaction that a matrix allows, reading it once in order.
// To test for symmetry without holding the matrix in memory, it compares a digest of
// the elements above the diagonal with a digest of those below.
func compactionOf(square npy.Array) (compaction, error) {
	n, isWhole := square.Shape()[0], true
	var above, below uint64
	for first := int64(0); first < n*n; first += bandElements {
		band, err := array.Slice[float64](square, first, min(bandElements, n*n-first))
		if err != nil {
			return compaction{}, err
		}
		row, column := first/n, first%n
		for _, value := range band {
			bits := math.Float64bits(value)
			isWhole = isWhole && math.Float64bits(roundToMicroHartree(value)) == bits
			element := [...]uint64{uint64(min(row, column)*n + max(row, column)), bits}
			digest := xxhash.Sum64(array.Bytes(element[:]))
			if row < column {
				above += digest
			} else if row > column {
				below += digest
			}
			column++
			if column == n {
				row, column = row+1, 0
			}
		}
	}
	return compaction{Triangle: above == below, MicroHartree: isWhole}, nil
}

// apply returns the stored form of a matrix.
func (c compaction) apply(square npy.Array) npy.Array {
	if c.Triangle {
		square = upperTriangle(square)
	}
	if c.MicroHartree {
		square = mapped(square, toMicroHartree)
	}
	return square
}

// storedShape returns the shape of a matrix's stored form.
func (c compaction) storedShape(shape []int64) []int64 {
	if c.Triangle {
		return []int64{rowStart(shape[0], shape[0])}
	}
	return shape
}

// undo restores a matrix of the given shape from its stored form.
func (c compaction) undo(memory *cache.Cache, stored npy.Array, shape []int64) npy.Array {
	if c.MicroHartree {
		stored = mapped(stored, fromMicroHartree)
	}
	if c.Triangle {
		stored = matrix.Symmetric(memory, stored, int(shape[0]))
	}
	return stored
}

// rowStart returns where a row starts in the upper triangle of side n.
func rowStart(row, n int64) int64 { return row * (2*n - row + 1) / 2 }

// rowOf returns the row that contains a flat index of the upper triangle of side n.
func rowOf(index, n int64) int64 {
	return int64(sort.Search(int(n), func(row int) bool { return rowStart(int64(row)+1, n) > index }))
}

func upperTriangle(square npy.Array) npy.Array {
	n := square.Shape()[0]
	return array.New(array.Float64, []int64{rowStart(n, n)}, func(out []byte, first int64) error {
		dst := array.As[float64](out)
		end, height := rowOf(first+int64(len(dst))-1, n)+1, max(bandElements/n, 1)
		for top := rowOf(first, n); top < end; top += height {
			bottom := min(top+height, end)
			band, err := array.Slice[float64](square, top*n, (bottom-top)*n)
			if err != nil {
				return err
			}
			for row := top; row < bottom; row++ {
				left := row + max(first-rowStart(row, n), 0)
				dst = dst[copy(dst, band[(row-top)*n:][left:n]):]
			}
		}
		return nil
	})
}
