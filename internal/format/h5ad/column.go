package h5ad

import (
	"math"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/anndata"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/npy"
)

// A Column is a column of a table, as text.
type Column struct {
	// Values are what f"{value}" gives in Python for each value of the pandas
	// column's to_numpy().
	Values []string
	// DType is the type of the stored values; the zero value stands for text.
	DType   npy.DType
	missing []bool // nil if the encoding has no missing values
}

// Missing reports whether a row has no value.
func (c Column) Missing(row int) bool { return c.missing != nil && c.missing[row] }

// Str returns a value as Python's str formats it. That differs from an f-string only for
// float32, for which str gives the fewest digits that identify the value.
func (c Column) Str(row int) string {
	if c.DType != array.Float32 {
		return c.Values[row]
	}
	wide, _ := strconv.ParseFloat(c.Values[row], 64) // cannot fail on the output of formatFloat
	short, _ := strconv.ParseFloat(strconv.FormatFloat(wide, 'e', -1, 32), 64)
	return formatFloat(short)
}

// read reads the column at a path below parent. The categories or values of a
// column are stored as columns too, and depth counts that nesting.
func (t *Table) read(parent *hdf5.Object, path string, depth int) (Column, error) {
	const maxDepth = 2 // a categorical column, its nullable categories, and their values
	o, err := parent.Get(path)
	if err != nil {
		return Column{}, err
	}
	if depth > maxDepth {
		return Column{}, o.Errorf("is nested too deep for a column")
	}
	if o.Kind != hdf5.Group {
		return t.readDataset(o, depth)
	}
	switch encoding, err := textAttribute(o, "encoding-type"); {
	case err != nil:
		return Column{}, err
	case encoding == "categorical":
		categories, err := t.read(o, "categories", depth+1)
		if err != nil {
			return Column{}, err
		}
		return t.decode(o, "codes", categories)
	case slices.Contains(anndata.NullableEncodings, encoding):
		return t.readNullable(o, depth)
	default:
		return Column{}, o.Errorf("has the unsupported encoding %q", encoding)
	}
}

// readDataset reads a plain column, or a categorical one in the encoding of anndata 0.7,
// where an attribute of the codes refers to the categories.
func (t *Table) readDataset(o *hdf5.Object, depth int) (Column, error) {
	link, err := o.Attribute("categories")
	if err != nil {
		return Column{}, err
	}
	parent, path := t.group, ""
	switch link := link.(type) {
	case nil:
		return t.readPlain(o)
	case string:
		path = link
	case hdf5.Reference:
		if parent, err = o.Dereference(link); err != nil {
			return Column{}, err
		}
	default:
		return Column{}, o.Errorf("has an attribute categories that is no reference")
	}
	categories, err := t.read(parent, path, depth+1)
	if err != nil {
		return Column{}, err
	}
	return t.decode(o, "", categories)
}

func (t *Table) readPlain(o *hdf5.Object) (Column, error) {
	d, err := o.DatasetAt("", 1)
	if err != nil {
		return Column{}, err
	}
	if d.IsText() {
		values, err := d.Strings()
		return Column{Values: values}, err
	}
	a, err := o.NumbersAt("", 1)
	if err != nil {
		return Column{}, err
	}
	c := Column{DType: a.DType()}
	switch c.DType.Kind {
	case npy.Float:
		c.Values, err = formatAll(t.cache, o, formatFloat)
	case npy.Bool:
		c.Values, err = formatAll(t.cache, o, func(n int64) string { return [...]string{"False", "True"}[min(n, 1)] })
	case npy.Uint:
		c.Values, err = formatAll(t.cache, o, func(n int64) string { return strconv.FormatUint(uint64(n), 10) })
	default:
		c.Values, err = formatAll(t.cache, o, func(n int64) string { return strconv.FormatInt(n, 10) })
	}
	return c, err
}

// decode looks up the codes at a path below parent. A row is missing if its code is -1,
// or if its category is itself missing.
func (t *Table) decode(parent *hdf5.Object, path string, categories Column) (Column, error) {
	codes, err := readVector[int64](t.cache, parent, path)
	if err != nil {
		return Column{}, err
	}
	c := Column{Values: make([]string, len(codes)), DType: categories.DType, missing: make([]bool, len(codes))}
	for row, code := range codes {
		if code < -1 || code >= int64(len(categories.Values)) {
			return Column{}, parent.Errorf("has a code outside its %d categories", len(categories.Values))
		}
		if code == -1 || categories.Missing(int(code)) {
			c.missing[row] = true
		} else {
			c.Values[row] = categories.Values[code]
		}
	}
	c.fillMissing("nan")
	return c, nil
}

func (t *Table) readNullable(o *hdf5.Object, depth int) (Column, error) {
	c, err := t.read(o, "values", depth+1)
	if err != nil {
		return Column{}, err
	}
	mask, err := readVector[int64](t.cache, o, "mask")
	if err != nil {
		return Column{}, err
	}
	if len(mask) != len(c.Values) {
		return Column{}, o.Errorf("has %d values, but a mask of %d", len(c.Values), len(mask))
	}
	c.missing = make([]bool, len(mask))
	for row, masked := range mask {
		c.missing[row] = masked != 0
	}
	marker, err := textAttribute(o, "na-value")
	if err != nil {
		return Column{}, err
	}
	if marker == "NaN" || isInteger(c.DType) {
		c.fillMissing("nan")
	} else {
		c.fillMissing("<NA>")
	}
	return c, nil
}

// fillMissing writes text into the missing rows. If there are any, it also turns
// integers into floats, as pandas does.
func (c *Column) fillMissing(text string) {
	if !slices.Contains(c.missing, true) {
		return
	}
	for row, missing := range c.missing {
		if missing {
			c.Values[row] = text
		} else if isInteger(c.DType) {
			number, _ := strconv.ParseFloat(c.Values[row], 64) // cannot fail on the output of readPlain
			c.Values[row] = formatFloat(number)
		}
	}
}

func isInteger(t npy.DType) bool { return t.Kind == npy.Int || t.Kind == npy.Uint }

func formatFloat(f float64) string {
	switch {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	default:
		return string(pyjson.AppendFloat(nil, f))
	}
}

func formatAll[T int64 | float64](c *cache.Cache, o *hdf5.Object, format func(T) string) ([]string, error) {
	numbers, err := readVector[T](c, o, "")
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = format(number)
	}
	return texts, nil
}

// readVector reads a dataset that has about one number for each cell or gene.
func readVector[T int64 | float64](c *cache.Cache, parent *hdf5.Object, path string) ([]T, error) {
	d, err := parent.DatasetAt(path, 1)
	if err != nil {
		return nil, err
	}
	if err := d.CheckLoad(); err != nil {
		return nil, err
	}
	a, err := d.NumbersAt("", 1)
	if err != nil {
		return nil, err
	}
	if length := a.Shape()[0]; length > maxCells+1 {
		return nil, d.Errorf("has %d rows, over the limit of %d", length, maxCells)
	}
	values := make([]T, a.Shape()[0])
	return values, array.ReadAs(c, a, values, 0)
}
