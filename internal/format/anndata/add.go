package anndata

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// An adder adds each value to the element of dst at its place, if dst has one.
type adder func(dst []byte, places []int64, values []byte)

// adderOf returns nil for a type that is not of numbers.
func adderOf(t npy.DType) adder {
	switch t.Kind {
	case npy.Bool:
		return combine(func(a, b uint8) uint8 { return min(a|b, 1) })
	case npy.Int, npy.Uint: // they wrap around in the same way
		return map[int]adder{1: add[uint8], 2: add[uint16], 4: add[uint32], 8: add[uint64]}[t.Size]
	case npy.Float:
		return map[int]adder{2: combine(addHalves), 4: add[float32], 8: add[float64]}[t.Size]
	case npy.Complex:
		return map[int]adder{8: addComplex[float32], 16: addComplex[float64]}[t.Size]
	}
	return nil
}

func add[T array.Number](dst []byte, places []int64, values []byte) {
	sums, terms := array.As[T](dst), array.As[T](values)
	for i, place := range places {
		if uint64(place) < uint64(len(sums)) {
			sums[place] += terms[i]
		}
	}
}

func addComplex[T float32 | float64](dst []byte, places []int64, values []byte) {
	sums, terms := array.As[T](dst), array.As[T](values)
	for i, place := range places {
		if uint64(place) < uint64(len(sums)/2) {
			sums[2*place] += terms[2*i]
			sums[2*place+1] += terms[2*i+1]
		}
	}
}

// combine is [add] for the types whose sum Go lacks.
func combine[T uint8 | uint16](sum func(a, b T) T) adder {
	return func(dst []byte, places []int64, values []byte) {
		sums, terms := array.As[T](dst), array.As[T](values)
		for i, place := range places {
			if uint64(place) < uint64(len(sums)) {
				sums[place] = sum(sums[place], terms[i])
			}
		}
	}
}

func addHalves(a, b uint16) uint16 {
	return uint16(array.FloatBits(array.FloatValue(uint64(a), 2)+array.FloatValue(uint64(b), 2), 2))
}
