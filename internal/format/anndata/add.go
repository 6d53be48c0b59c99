package anndata

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

type index interface{ int32 | int64 }

// An adder adds values[i] to element offset+columns[i] of dst. It skips elements outside dst.
type adder[I index] func(dst []byte, offset int64, columns []I, values []byte)

// adderOf returns the adder for a type, or nil if the type is not numeric.
func adderOf[I index](t npy.DType) adder[I] {
	switch t.Kind {
	case npy.Bool:
		return combine[I](func(a, b uint8) uint8 { return min(a|b, 1) })
	case npy.Int, npy.Uint: // signed and unsigned sums have the same bits
		return map[int]adder[I]{1: add[I, uint8], 2: add[I, uint16], 4: add[I, uint32], 8: add[I, uint64]}[t.Size]
	case npy.Float:
		return map[int]adder[I]{2: combine[I](addHalves), 4: add[I, float32], 8: add[I, float64]}[t.Size]
	case npy.Complex:
		return map[int]adder[I]{8: addComplex[I, float32], 16: addComplex[I, float64]}[t.Size]
	}
	return nil
}

func add[I index, T array.Number](dst []byte, offset int64, columns []I, values []byte) {
	sums, terms := array.As[T](dst), array.As[T](values)
	for i, column := range columns {
		if place := offset + int64(column); uint64(place) < uint64(len(sums)) {
			sums[place] += terms[i]
		}
	}
}

func addComplex[I index, T float32 | float64](dst []byte, offset int64, columns []I, values []byte) {
	sums, terms := array.As[T](dst), array.As[T](values)
	for i, column := range columns {
		if place := offset + int64(column); uint64(place) < uint64(len(sums)/2) {
			sums[2*place] += terms[2*i]
			sums[2*place+1] += terms[2*i+1]
		}
	}
}

// combine is like [add], for the types that Go cannot add: bool and float16.
func combine[I index, T uint8 | uint16](sum func(a, b T) T) adder[I] {
	return func(dst []byte, offset int64, columns []I, values []byte) {
		sums, terms := array.As[T](dst), array.As[T](values)
		for i, column := range columns {
			if place := offset + int64(column); uint64(place) < uint64(len(sums)) {
				sums[place] = sum(sums[place], terms[i])
			}
		}
	}
}

func addHalves(a, b uint16) uint16 {
	return uint16(array.FloatBits(array.FloatValue(uint64(a), 2)+array.FloatValue(uint64(b), 2), 2))
}
