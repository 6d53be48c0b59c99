package arrays

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// With these attributes MATLAB and pandas mark a dataset that is only a placeholder
// for something else.
const (
	matlabClass, matlabEmpty, matlabObject = "MATLAB_class", "MATLAB_empty", "MATLAB_object_decode"
	pandasType, pandasShape                = "value_type", "shape"
)

var datasetMarks = append([]string{matlabClass, matlabEmpty, matlabObject, pandasType, pandasShape}, netCDFMarks...)

// interpret returns the node that a dataset stands for under the conventions of
// MATLAB, pandas and netCDF. It returns nil if the dataset is not data.
func (d *hdf5Dataset) interpret() (node, error) {
	marks, err := d.pick(datasetMarks...)
	switch {
	case err != nil, isBareDimension(marks):
		return nil, err
	case isSet(marks[matlabEmpty]):
		return d.emptyOfMATLAB(marks[matlabClass])
	case isSet(marks[matlabObject]):
		return nil, d.refuseHandle(marks)
	}
	if shape := pickledShape(marks[pandasShape]); slices.Contains(shape, 0) && marks[pandasType] != nil {
		return d.emptyOfPandas(shape, fmt.Sprint(marks[pandasType]))
	}
	d.netCDF, err = d.isNetCDF(marks)
	if d.netCDF && err == nil {
		err = d.padToDimensions(marks)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// interpret returns the group, unless MATLAB stored it for a member of an
// enumeration. Its arrays are then only indexes into a table of objects.
func (g *hdf5Group) interpret() (node, error) {
	const opaque = "3" // the other kinds are stored as structs of their own data
	marks, err := g.pick(matlabClass, matlabObject)
	if fmt.Sprint(marks[matlabObject]) == opaque {
		return nil, g.refuseHandle(marks)
	}
	if source.IsTemporary(err) { // other errors fail only the attribute file
		return nil, err
	}
	return g, nil
}

func (n *hdf5Node) refuseHandle(marks map[string]any) error {
	return n.object.Errorf("is only a handle of a MATLAB object of class %.80q (convert that to numbers, text or a struct, and save it again): %w",
		fmt.Sprint(marks[matlabClass]), errors.ErrUnsupported)
}

// isSet reports whether an attribute is there and is not 0, alone or in a list.
func isSet(mark any) bool {
	return mark != nil && !slices.Contains([]string{"0", "[0]", "false"}, fmt.Sprint(mark))
}

// matlabTypes maps a MATLAB class to the NumPy type that it is stored as, where
// their names differ.
var matlabTypes = map[string]string{"single": "float32", "logical": "uint8", "char": "uint16"}

// emptyOfMATLAB reads the lengths that MATLAB stores in place of an empty array.
func (d *hdf5Dataset) emptyOfMATLAB(class any) (n node, err error) {
	if about := d.describe(); !array.IsReal(about.dtype) || array.Count(about.shape) > array.MaxAxes {
		return nil, d.object.Errorf("is marked as empty, but does not hold the lengths of its axes")
	}
	lengths, err := d.data.Array()
	if err != nil {
		return nil, err
	}
	shape, err := array.Values[int64](lengths)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint(class)
	if !slices.Contains(shape, 0) {
		if name == "struct" { // it has no fields
			return n, nil
		}
		return nil, d.object.Errorf("is marked as empty, but has the lengths %v", shape)
	}
	if other, differs := matlabTypes[name]; differs {
		name = other
	}
	dtype, _, err := npy.ParseDType(array.NamedTypes[name])
	if err != nil { // a double, a cell or a struct
		dtype = array.Float64
	}
	slices.Reverse(shape) // MATLAB stores every array with its axes reversed
	return d.empty(shape, dtype)
}

// PyTables stores a tuple as a pickle of protocol 0, with a line for each integer.
var (
	pickledTuple   = regexp.MustCompile(`^\((?:[IL]\d+L?\n)+t(?:p\d+\n)?\.$`)
	pickledInteger = regexp.MustCompile(`[IL](\d+)`)
)

// pickledShape parses a pickled tuple of integers. It returns nil for any other
// attribute.
func pickledShape(attribute any) (shape []int64) {
	pickle, _ := attribute.(string)
	if !pickledTuple.MatchString(pickle) {
		return nil
	}
	for _, match := range pickledInteger.FindAllStringSubmatch(pickle, -1) {
		length, _ := strconv.ParseInt(match[1], 10, 64) // an overflow fails the check of the shape later
		shape = append(shape, length)
	}
	return shape
}

var pandasTimes = strings.NewReplacer("datetime64", "<M8", "timedelta64", "<m8")

// emptyOfPandas returns an empty array, for which pandas stores one arbitrary
// number.
func (d *hdf5Dataset) emptyOfPandas(shape []int64, typeName string) (node, error) {
	if slices.Contains([]string{"object", "str", "string"}, typeName) {
		return d.empty(shape, array.TextType(1))
	}
	dtype, _, err := array.ParseType(pandasTimes.Replace(typeName))
	if err != nil {
		return nil, d.object.Errorf("is an empty array of the type %.80q: %w", typeName, errors.ErrUnsupported)
	}
	return d.empty(shape, dtype)
}

func (d *hdf5Dataset) empty(shape []int64, dtype npy.DType) (node, error) {
	if err := array.CheckShape(shape, dtype.Size); err != nil {
		return nil, d.object.Errorf("%w", err)
	}
	return emptyArray{d, description{shape: shape, dtype: dtype}}, nil
}

// An emptyArray is an array without elements. It has the attributes of the
// placeholder that is stored for it.
type emptyArray struct {
	dataset
	about description
}

var _ dataset = emptyArray{}

func (e emptyArray) describe() description    { return e.about }
func (emptyArray) packedSize() (int64, error) { return 0, nil }

func (e emptyArray) open() (npy.Array, source.Inputs, error) {
	return array.Of[uint8](e.about.dtype, e.about.shape, nil), e.inputs(), nil
}
