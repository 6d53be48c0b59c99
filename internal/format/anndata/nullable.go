package anndata

import (
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// NullableEncodings are the values of [EncodingType] for a [Nullable].
var NullableEncodings = []string{"nullable-integer", "nullable-boolean", "nullable-string-array"}

// A Nullable is a column whose mask is true where it has no value.
type Nullable struct {
	Name         string // for messages
	Stored, Mask npy.Array
}

// Values returns the column as [Categorical.Values] does. A missing value is empty
// text or NaN, and makes integers and bools float64.
func (column Nullable) Values(c *cache.Cache) (npy.Array, error) {
	shape, stored := column.Stored.Shape(), column.Stored.DType()
	isText := stored.Kind == npy.Unicode || stored.Kind == npy.Bytes
	switch {
	case column.Mask.DType() != array.Bool || !slices.Equal(column.Mask.Shape(), shape):
		return nil, fmt.Errorf("%s: its mask is not one bool for each of its values", column.Name)
	case !isText && !array.IsReal(stored):
		return nil, fmt.Errorf("%s: its values are %s, not text or real numbers", column.Name, stored)
	case array.Count(shape) > maxCodes:
		return nil, fmt.Errorf("%s: has more values than the limit of %d", column.Name, maxCodes)
	}
	if anyMissing, err := column.anyMissing(); err != nil || !anyMissing {
		return column.Stored, err
	}
	dtype, missing := stored, make([]byte, stored.Size)
	read := column.Stored.Read
	if !isText {
		dtype, missing = array.Float64, array.Bytes([]float64{array.NaN()})
		read = func(dst []byte, first int64) error {
			return array.ReadAs(c, column.Stored, array.As[float64](dst), first)
		}
	}
	return array.New(dtype, shape, func(dst []byte, first int64) error {
		if err := read(dst, first); err != nil {
			return err
		}
		mask, err := array.Slice[uint8](column.Mask, first, int64(len(dst)/dtype.Size))
		for i, masked := range mask {
			if masked != 0 {
				copy(dst[i*dtype.Size:], missing)
			}
		}
		return err
	}), nil
}

func (column Nullable) anyMissing() (bool, error) {
	const batch = 256 << 10
	total := array.Count(column.Mask.Shape())
	for first := int64(0); first < total; first += batch {
		mask, err := array.Slice[uint8](column.Mask, first, min(batch, total-first))
		if err != nil || slices.Max(mask) != 0 {
			return err == nil, err
		}
	}
	return false, nil
}
