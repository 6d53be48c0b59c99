package zarr

import (
	"cmp"
	"fmt"
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// The cast_value codec usually follows scale_offset, and stores its floats as small integers.
func init() { registry["cast_value"] = addCastValue }

func addCastValue(b *builder, config fields) error {
	var (
		dataType  extension
		scalarMap fields
		encoded   number
	)
	decoded, err := b.elements()
	err = cmp.Or(err, config.required("data_type", &dataType), config.optional("scalar_map", &scalarMap),
		config.only("data_type", "rounding", "out_of_range", "scalar_map"))
	if err != nil {
		return err
	}
	encoded.DType, err = parseDataType(dataType, 0)
	if err := cmp.Or(err, encoded.check()); err != nil {
		return err
	}
	mapped, err := parseScalarMap(scalarMap["decode"], encoded, decoded)
	if err != nil {
		return err
	}
	b.addMap(decoded, encoded, func(stored uint64) (uint64, error) {
		if value, isMapped := mapped[encoded.key(stored)]; isMapped {
			return value, nil
		}
		// A stored value was cast from the array's type, so it nearly always casts back
		// exactly. Only a value that was clamped or wrapped does not.
		value, isExact := exactCast(stored, encoded, decoded)
		if !isExact {
			return 0, fmt.Errorf("a value of cast_value that %q does not have exactly is %w", decoded, errUnsupported)
		}
		return value, nil
	})
	return nil
}

// parseScalarMap reads pairs of a stored value and the one that it stands for.
func parseScalarMap(list any, encoded, decoded number) (map[uint64]uint64, error) {
	pairs, isList := list.([]any)
	mapped := make(map[uint64]uint64)
	for _, item := range pairs {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			isList = false
			break
		}
		from, fromErr := encoded.scalar(pair[0])
		to, toErr := decoded.scalar(pair[1])
		if err := cmp.Or(fromErr, toErr); err != nil {
			return nil, err
		}
		if _, isTaken := mapped[encoded.key(from)]; !isTaken {
			mapped[encoded.key(from)] = to
		}
	}
	if !isList && list != nil {
		return nil, fmt.Errorf("its scalar_map cannot have %s", excerpt(list))
	}
	return mapped, nil
}

// key returns a map key for a value. It is the same for 0 and -0, and for all NaNs.
func (n number) key(bits uint64) uint64 {
	if n.Kind != npy.Float {
		return bits
	}
	switch value := array.FloatValue(bits, n.Size); {
	case math.IsNaN(value):
		return math.MaxUint64
	case value == 0:
		return 0
	}
	return bits
}

// exactCast converts a value to another type, and reports whether the result is exact.
func exactCast(bits uint64, from, to number) (uint64, bool) {
	var stored, converted, back [8]byte
	from.setBits(stored[:], 0, bits)
	castElement(to, from, converted[:], stored[:], 0)
	castElement(from, to, back[:], converted[:], 0)
	// An integer that has wrapped also survives the round trip, so compare the values too.
	before, after := from.float(stored[:], 0), to.float(converted[:], 0)
	return to.bits(converted[:], 0), math.IsNaN(after) || before == after && from.key(from.bits(back[:], 0)) == from.key(bits)
}
