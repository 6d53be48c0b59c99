package zarr

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// bfloat16 is the stored type of that name. NumPy lacks it, so it is served as float32.
var bfloat16 = npy.DType{Kind: 'E', Size: 2}

var errPickled = fmt.Errorf("pickled Python objects are %w (read them with zarr-python, and store them as numbers or text)", errUnsupported)

func unsupportedType(name string) error {
	return fmt.Errorf("data type %q is %w", name, errUnsupported)
}

// parseDataType returns the stored type for a data type of format 3. nesting is the
// number of structured types around it.
func parseDataType(e extension, nesting int) (npy.DType, error) {
	var (
		descr = array.NamedTypes[e.name]
		size  int
		err   error
	)
	switch e.name {
	case "string", "variable_length_utf8":
		return textReference, nil
	case "bytes", "variable_length_bytes":
		return bytesReference, nil
	case "bfloat16":
		return bfloat16, nil
	case "struct", "structured":
		return parseStruct(e.config, nesting)
	case "fixed_length_utf32":
		err = e.config.required("length_bytes", &size)
		if size%4 == 0 {
			descr = fmt.Sprint("<U", size/4)
		}
	case "null_terminated_bytes":
		err = e.config.required("length_bytes", &size)
		descr = fmt.Sprint("|S", size)
	case "numpy.datetime64":
		descr, err = timeDescr("<M8", e.config)
	case "numpy.timedelta64":
		descr, err = timeDescr("<m8", e.config)
	}
	if err != nil {
		return npy.DType{}, fmt.Errorf("data type %q: %w", e.name, err)
	}
	dtype, _, err := npy.ParseDType(descr)
	if err != nil {
		return npy.DType{}, unsupportedType(cmp.Or(descr, e.name))
	}
	return dtype, nil
}

func timeDescr(kind string, config fields) (string, error) {
	unit, factor := "", 1
	if err := cmp.Or(config.required("unit", &unit), config.optional("scale_factor", &factor)); err != nil || unit == "generic" {
		return kind, err
	}
	return fmt.Sprintf("%s[%d%s]", kind, factor, strings.Replace(unit, "μ", "u", 1)), nil
}
