package array

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shardfs/shardfs/npy"
)

// NamedTypes has the types that NumPy and Zarr 3 know by the same name.
var NamedTypes = map[string]string{
	"bool": "|b1",
	"int8": "|i1", "int16": "<i2", "int32": "<i4", "int64": "<i8",
	"uint8": "|u1", "uint16": "<u2", "uint32": "<u4", "uint64": "<u8",
	"float16": "<f2", "float32": "<f4", "float64": "<f8",
	"complex64": "<c8", "complex128": "<c16",
}

// letterTypes maps NumPy's one-letter type codes. It leaves out "l" and "L", C's long, whose
// size depends on the system that wrote the file.
var letterTypes = map[string]string{
	"?": "b1", "b": "i1", "h": "i2", "i": "i4", "q": "i8", "B": "u1", "H": "u2", "I": "u4", "Q": "u8",
	"e": "f2", "f": "f4", "d": "f8", "F": "c8", "D": "c16",
}

// ParseType is like [npy.ParseDType], but also accepts other spellings that np.dtype does,
// such as "float32", "=f4" and ">f". The default byte order is little-endian.
func ParseType(spelling string) (t npy.DType, bigEndian bool, err error) {
	order, code := "<", cmp.Or(NamedTypes[spelling], spelling)
	if strings.IndexAny(code, "<>|=") == 0 {
		order, code = strings.Replace(code[:1], "=", "<", 1), code[1:]
	}
	if t, bigEndian, err = npy.ParseDType(order + cmp.Or(letterTypes[code], code)); err != nil {
		err = fmt.Errorf("unsupported data type %.40q", spelling)
	}
	return t, bigEndian, err
}
