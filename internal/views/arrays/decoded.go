package arrays

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/anndata"
	"github.com/shardfs/shardfs/internal/format/cf"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// decodedSuffix follows the name of an array or a group, to name its decoded form.
const decodedSuffix = ".decoded"

// A decodedForm is the array that an encoded node stands for, such as the dense form
// of a sparse matrix.
type decodedForm struct {
	node
	encoding string // the name of the encoding, for summaries
	typeFrom string // the part whose type it has, if that is unknown until it is read
	about    description
	parts    []dataset
	// combine builds the decoded array from the opened parts.
	combine func(parts []npy.Array) (npy.Array, error)
}

var _ dataset = (*decodedForm)(nil)

func (*decodedForm) hasAttributes() bool        { return false }
func (*decodedForm) packedSize() (int64, error) { return 0, nil }
func (f *decodedForm) describe() description    { return f.about }
func (f *decodedForm) cache() *cache.Cache      { return f.parts[0].cache() }

func (f *decodedForm) open() (npy.Array, source.Inputs, error) {
	opened, parts := make([]npy.Array, len(f.parts)), make([]source.Inputs, len(f.parts))
	err := parallel.For(len(f.parts), len(f.parts), func(i int) (err error) {
		opened[i], parts[i], err = f.parts[i].open()
		return err
	})
	if err == nil {
		// The attributes were read earlier. If the array has been rewritten since, its
		// new values may have another scale.
		err = f.checkUnchanged()
	}
	if err != nil {
		return nil, source.Inputs{}, err
	}
	a, err := f.combine(opened)
	return a, f.inputs().And(parts...), err
}

// A decoder finds the decoded forms of the members of one group.
type decoder struct {
	parent group // nil at the top of a source
	// bounded maps the name of each array of cell bounds to the attributes of the
	// coordinate that it belongs to.
	bounded func() (map[string]map[string]any, error)
}

func newDecoder(parent group) *decoder {
	d := &decoder{parent: parent}
	d.bounded = parallel.Once(d.findBounded)
	return d
}

// formOf returns the decoded form of the member called name, or nil if it has none.
func (d *decoder) formOf(name string, n node) (form node, err error) {
	switch n := n.(type) {
	case damaged:
	case group:
		form, err = formOfGroup(n)
	case dataset:
		form, err = d.formOfArray(name, n)
	}
	return form, err
}

func formOfGroup(g group) (form node, err error) {
	attributes, err := g.pick(anndata.Attributes...)
	if err != nil {
		return nil, err
	}
	if attributes[anndata.EncodingType] == "categorical" {
		parts, err := partsOf(g, "codes", "categories")
		if err != nil {
			return nil, err
		}
		return categorical(g, parts), nil
	}
	if encoding, _ := attributes[anndata.EncodingType].(string); slices.Contains(anndata.NullableEncodings, encoding) {
		return nullable(g)
	}
	shape, err := anndata.CSRShape(attributes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", g.origin(), err)
	}
	if shape == nil {
		return form, nil
	}
	parts, err := partsOf(g, "indptr", "indices", "data")
	if err != nil {
		return nil, err
	}
	about := description{shape: shape, dtype: parts[2].describe().dtype}
	if err := array.CheckShape(shape, about.dtype.Size); err != nil {
		return nil, fmt.Errorf("%s: %w", g.origin(), err)
	}
	return &decodedForm{g, "CSR matrix", "", about, parts, func(opened []npy.Array) (npy.Array, error) {
		matrix, err := anndata.CSR{Name: g.origin(), Shape: shape, Indptr: opened[0], Indices: opened[1], Data: opened[2]}.Dense(parts[0].cache())
		if err != nil {
			return nil, err
		}
		return matrix, nil
	}}, nil
}

// partsOf returns the arrays at paths below g.
func partsOf(g group, paths ...string) ([]dataset, error) {
	parts := make([]dataset, len(paths))
	for i, path := range paths {
		_, n, err := resolve(g, path)
		// pandas 3 makes categories nullable, though none of them can be missing.
		if column, isGroup := n.(group); isGroup && path == "categories" {
			_, n, err = resolve(column, "values")
		}
		parts[i], _ = n.(dataset)
		if parts[i] == nil {
			return nil, cmp.Or(err, fmt.Errorf("%s: lacks the array %q", g.origin(), path))
		}
	}
	return parts, nil
}

// categorical returns the form of a column whose parts are its codes and its categories.
func categorical(column node, parts []dataset) *decodedForm {
	return &decodedForm{column, "categorical", "categories", description{shape: parts[0].describe().shape}, parts, func(opened []npy.Array) (npy.Array, error) {
		return anndata.Categorical{Name: column.origin(), Codes: opened[0], Categories: opened[1]}.Values(parts[0].cache())
	}}
}

// nullable returns the form of a column that has values and a mask.
func nullable(column group) (node, error) {
	parts, err := partsOf(column, "values", "mask")
	if err != nil {
		return nil, err
	}
	return &decodedForm{column, "nullable", "values", description{shape: parts[0].describe().shape}, parts, func(opened []npy.Array) (npy.Array, error) {
		return anndata.Nullable{Name: column.origin(), Stored: opened[0], Mask: opened[1]}.Values(parts[0].cache())
	}}, nil
}

// joinedCharacters returns the form of a variable that stores strings as characters.
// The last of lengths is the length of a string in bytes.
func joinedCharacters(stored dataset, lengths []int64) (node, error) {
	attributes, err := stored.pick(cf.Encoding)
	if err != nil {
		return nil, err
	}
	characters, err := cf.CharactersOf(stored.origin(), lengths, attributes)
	if err != nil {
		return nil, err
	}
	about := description{shape: characters.Shape(), dtype: characters.DType()}
	return &decodedForm{stored, "characters", "", about, []dataset{stored}, func(opened []npy.Array) (npy.Array, error) {
		return characters.Strings(opened[0], stored.cache())
	}}, nil
}

func (d *decoder) formOfArray(name string, stored dataset) (node, error) {
	switch column, err := d.oldCategorical(stored); {
	case err != nil:
		return nil, err
	case column != nil:
		return column, nil
	}
	if variable, inHDF5 := stored.(*hdf5Dataset); inHDF5 {
		switch holds, err := variable.holdsStrings(); {
		case err != nil:
			return nil, err
		case holds:
			return joinedCharacters(stored, stored.describe().shape)
		}
	}
	// Zarr has a type for byte strings, so xarray does not split text into characters
	// there.
	if about := stored.describe(); about.dtype.Kind == npy.Bytes && about.dtype.Size > 1 {
		switch attributes, err := stored.pick(cf.Encoding); {
		case err != nil:
			return nil, err
		case attributes[cf.Encoding] != nil:
			return joinedCharacters(stored, append(slices.Clone(about.shape), int64(about.dtype.Size)))
		}
	}
	return d.formOfNumbers(name, stored)
}

// formOfNumbers returns the form that the CF conventions give a numeric array, or
// nil if they change nothing.
func (d *decoder) formOfNumbers(name string, stored dataset) (form node, err error) {
	attributes, err := stored.pick(cf.Attributes...)
	if err != nil {
		return nil, err
	}
	about := stored.describe()
	inherited, err := d.inheritUnits(name, about.shape, attributes)
	if err != nil {
		return nil, err
	}
	if variable, inHDF5 := stored.(*hdf5Dataset); inHDF5 {
		fill, err := variable.unwrittenValue(attributes)
		if err != nil {
			return nil, err
		}
		if fill != nil {
			attributes[cf.FillValue], inherited = fill, inherited.And(source.Shape(cf.FillValue, fill))
		}
	}
	conversion, err := cf.Decoding(about.dtype, attributes)
	if err == nil {
		err = array.CheckShape(about.shape, conversion.To.Size)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", stored.origin(), err)
	}
	if conversion.Apply == nil {
		return form, nil
	}
	encoding, apply := "CF scaling or fill values", conversion.Apply
	about.dtype = conversion.To
	if about.dtype == cf.Time {
		encoding = "CF times"
	} else if about.dtype != array.Float64 {
		encoding = "integers of another type"
	}
	conversion.Apply = func(dst, values []byte) error {
		if err := apply(dst, values); err != nil {
			return fmt.Errorf("%s: %w", stored.origin(), err)
		}
		return nil
	}
	return &decodedForm{withInputs{stored, inherited}, encoding, "", about, []dataset{stored}, func(opened []npy.Array) (npy.Array, error) {
		return &array.Converted{Stored: opened[0], Conversion: conversion, Cache: stored.cache()}, nil
	}}, nil
}

// oldCategorical returns the decoded form of a categorical column's codes as anndata
// 0.7 stores them, or nil for any other array.
func (d *decoder) oldCategorical(codes dataset) (form *decodedForm, err error) {
	attributes, err := codes.pick("categories")
	if err != nil {
		return nil, err
	}
	categories, err := d.oldCategories(codes, attributes["categories"])
	if categories != nil {
		form = categorical(codes, []dataset{codes, categories})
	}
	return form, err
}

// oldCategories returns the array that the "categories" attribute of anndata 0.7
// points to. It returns nil for an attribute of any other kind.
func (d *decoder) oldCategories(codes dataset, link any) (categories dataset, err error) {
	switch link := link.(type) {
	case hdf5.Reference:
		if inFile, ok := codes.(*hdf5Dataset); ok {
			return inFile.dereference(link)
		}
	case string:
		if d.parent != nil && strings.HasPrefix(link, "__categories/") {
			parts, err := partsOf(d.parent, link)
			if err != nil {
				return nil, err
			}
			categories = parts[0]
		}
	}
	return categories, nil
}

// A withInputs is a node with extra inputs, such as attributes that it inherits from
// another array.
type withInputs struct {
	node
	inherited source.Inputs
}

func (h withInputs) inputs() source.Inputs { return h.node.inputs().And(h.inherited) }

// inheritUnits completes the attributes of an array such as time_bnds, which has the
// two ends of each cell of a coordinate and so shares its units. It returns the
// inherited values as inputs.
func (d *decoder) inheritUnits(name string, shape []int64, attributes map[string]any) (inherited source.Inputs, err error) {
	if d.parent == nil || len(shape) == 0 || shape[len(shape)-1] != 2 {
		return inherited, nil
	}
	bounded, err := d.bounded()
	for _, key := range []string{cf.Units, cf.Calendar} {
		if value := bounded[name][key]; value != nil && attributes[key] == nil {
			attributes[key], inherited = value, inherited.And(source.Shape(key, fmt.Sprint(value)))
		}
	}
	return inherited, err
}

func (d *decoder) findBounded() (map[string]map[string]any, error) {
	const bounds = "bounds"
	links, err := d.parent.links()
	if err != nil {
		return nil, err
	}
	found := make([]map[string]any, len(links))
	err = parallel.For(len(links), parallel.IO, func(i int) error {
		n, err := d.parent.member(links[i])
		if coordinate, isArray := n.(dataset); isArray {
			found[i], err = coordinate.pick(bounds, cf.Units, cf.Calendar)
			if found[i][bounds] == nil {
				found[i] = nil // saves memory in a group of very many arrays
			}
		}
		if source.IsTemporary(err) {
			return err
		}
		return nil // other errors are reported when the member is listed
	})
	bounded := make(map[string]map[string]any)
	for _, attributes := range found {
		if name, ok := attributes[bounds].(string); ok {
			bounded[name] = attributes
		}
	}
	return bounded, err
}

// formOf is like [decoder.formOf], but returns a [damaged] for a form that cannot be
// served.
func (h hierarchy) formOf(d *decoder, name string, n node) (form node, err error) {
	form, err = d.formOf(name, n)
	switch {
	case err == nil, source.IsTemporary(err):
		return form, err
	case h.forms == servedForms:
		return h.unlessLeftOut("this decoded form", n, err)
	}
	return form, nil
}
