package zarr

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

func init() { registry["scale_offset"] = addScaleOffset }

// addScaleOffset adds scale_offset, which stores (x - offset) * scale and computes in
// the array's own type.
func addScaleOffset(b *builder, config fields) error {
	n, err := b.elements()
	if err != nil {
		return err
	}
	scale, scaleErr := n.scalar(cmp.Or[any](config["scale"], json.Number("1")))
	offset, offsetErr := n.scalar(config["offset"])
	if err := cmp.Or(scaleErr, offsetErr, config.only("scale", "offset")); err != nil {
		return err
	}
	if scale == 0 {
		return errors.New("its scale is 0")
	}
	b.addMap(n, n, func(stored uint64) (uint64, error) {
		value, isExact := n.unscale(stored, scale, offset)
		if !isExact {
			return 0, fmt.Errorf("has a value that scale_offset cannot have made from %q", n)
		}
		return value, nil
	})
	return nil
}

// unscale returns stored/scale + offset, all in the form of [number.bits]. It reports
// whether the type can hold the result exactly. A float is rounded, so it always can.
func (n number) unscale(stored, scale, offset uint64) (uint64, bool) {
	unused := 64 - 8*n.Size
	switch n.Kind {
	case npy.Int:
		stored, scale, offset := int64(stored), int64(scale), int64(offset)
		sum := stored/scale + offset
		wraps := sum < stored/scale != (offset < 0) || stored == math.MinInt64 && scale == -1
		return uint64(sum), stored%scale == 0 && !wraps && sum<<unused>>unused == sum
	case npy.Uint:
		sum := stored/scale + offset
		return sum, stored%scale == 0 && sum >= offset && sum<<unused>>unused == sum
	default:
		quotient := array.Round(array.FloatValue(stored, n.Size)/array.FloatValue(scale, n.Size), n.Size)
		return array.FloatBits(quotient+array.FloatValue(offset, n.Size), n.Size), true
	}
}
