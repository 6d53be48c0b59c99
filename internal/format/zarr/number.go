package zarr

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// A number is the integer or float type that a filter reads or writes.
type number struct {
	npy.DType
	bigEndian bool
}

// parse reads the type that config gives under name, in any of NumPy's usual
// spellings. It leaves n as it is if there is none.
func (n *number) parse(config fields, name string) error {
	var spelling string
	if err := config.optional(name, &spelling); err != nil || spelling == "" {
		return err
	}
	var err error
	if n.DType, n.bigEndian, err = array.ParseType(spelling); err != nil {
		return unsupportedType(spelling)
	}
	return nil
}

func (n number) check() error {
	if n.Kind != npy.Int && n.Kind != npy.Uint && n.Kind != npy.Float {
		return fmt.Errorf("data type %q is %w in it", n, errUnsupported)
	}
	return nil
}

// scalar parses a value that is written like a fill value, into the form of [number.bits].
func (n number) scalar(value any) (uint64, error) {
	element, err := parseFill(value, n.DType)
	if err != nil {
		return 0, fmt.Errorf("%s is no value of %q", excerpt(value), n)
	}
	if element == nil {
		return 0, nil
	}
	return n.bits(element, 0), nil
}

// bits returns element i of data, sign-extended if it is an integer.
func (n number) bits(data []byte, i int) (value uint64) {
	element := data[i*n.Size:]
	switch n.Size {
	case 1:
		value = uint64(element[0])
	case 2:
		value = uint64(binary.LittleEndian.Uint16(element))
	case 4:
		value = uint64(binary.LittleEndian.Uint32(element))
	default:
		value = binary.LittleEndian.Uint64(element)
	}
	unused := 64 - 8*n.Size
	if n.bigEndian {
		value = bits.ReverseBytes64(value) >> unused
	}
	if n.Kind == npy.Int {
		value = uint64(int64(value<<unused) >> unused)
	}
	return value
}

// setBits sets element i of data to the low bytes of value.
func (n number) setBits(data []byte, i int, value uint64) {
	if n.bigEndian {
		value = bits.ReverseBytes64(value << (64 - 8*n.Size))
	}
	putBits(data[i*n.Size:][:n.Size], value)
}

func putBits(element []byte, value uint64) {
	switch len(element) {
	case 1:
		element[0] = byte(value)
	case 2:
		binary.LittleEndian.PutUint16(element, uint16(value))
	case 4:
		binary.LittleEndian.PutUint32(element, uint32(value))
	default:
		binary.LittleEndian.PutUint64(element, value)
	}
}

// float returns element i of data.
func (n number) float(data []byte, i int) float64 {
	value := n.bits(data, i)
	switch n.Kind {
	case npy.Int:
		return float64(int64(value))
	case npy.Uint:
		return float64(value)
	default:
		return array.FloatValue(value, n.Size)
	}
}

// setFloat sets element i of data as NumPy's astype would.
func (n number) setFloat(data []byte, i int, f float64) {
	switch {
	case n.Kind == npy.Float:
		n.setBits(data, i, array.FloatBits(f, n.Size))
	case f >= 1<<63:
		n.setBits(data, i, uint64(f))
	default:
		n.setBits(data, i, uint64(int64(f)))
	}
}
