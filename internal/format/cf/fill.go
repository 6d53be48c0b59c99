package cf

import (
	"encoding/binary"
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// DefaultFill returns the value that netCDF gives to unwritten numbers of a variable
// without a _FillValue, and its bytes. Both are nil for any other type. The values
// are the NC_FILL constants of netcdf.h.
func DefaultFill(t npy.DType) (value any, element []byte) {
	var bits uint64
	unused := 64 - 8*t.Size
	switch {
	case t == array.Float32, t == array.Float64:
		const fill = 9.9692099683868690e+36
		value, bits = fill, array.FloatBits(fill, t.Size)
	case t.Kind == npy.Int:
		fill := int64(math.MinInt64)>>unused + 1
		if t.Size == 8 {
			fill++
		}
		value, bits = fill, uint64(fill)
	case t.Kind == npy.Uint:
		bits = uint64(math.MaxUint64) >> unused
		if t.Size == 8 {
			bits--
		}
		value = bits
	default:
		return nil, nil
	}
	return value, binary.LittleEndian.AppendUint64(nil, bits)[:t.Size]
}

// TakesDefaultFill reports whether [DefaultFill] means a missing value in a netCDF
// variable with these attributes. It does not if the variable has its own _FillValue, or
// if its integers stand for another type.
func TakesDefaultFill(stored npy.DType, attributes map[string]any) bool {
	_, hasOwn := attributes[FillValue]
	return !hasOwn && intendedType(stored, attributes) == stored
}
