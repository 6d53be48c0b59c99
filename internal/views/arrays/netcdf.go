package arrays

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/cf"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// netCDF-4 stores each dimension as a dataset, which HDF5 calls a dimension scale.
// That is the dimension's coordinate variable, or else a placeholder.
const (
	scaleName       = "NAME"
	placeholderName = "This is a netCDF dimension but not a netCDF variable"
	// A variable lists its scales, and a scale the variables and axes that use it.
	scalesOfVariable, usesOfScale = "DIMENSION_LIST", "REFERENCE_LIST"
	// A scale cannot list other scales, so one with several axes lists their ids.
	dimensionID, dimensionIDs = "_Netcdf4Dimid", "_Netcdf4Coordinates"
	// clashPrefix is put before a variable's name if a placeholder has the same name.
	clashPrefix = "_nc4_non_coord_"
)

var netCDFMarks = []string{scaleName, scalesOfVariable, dimensionID, dimensionIDs}

func isBareDimension(marks map[string]any) bool {
	name, _ := marks[scaleName].(string)
	return strings.HasPrefix(name, placeholderName)
}

// withNetCDFNames removes clashPrefix from the variables' names, and drops the
// placeholders that had those names.
func (g *hdf5Group) withNetCDFNames(links []link) ([]link, error) {
	replaced := make(map[string]bool)
	for i, l := range links {
		name, clashes := strings.CutPrefix(l.stored, clashPrefix)
		if !clashes {
			continue
		}
		var marks map[string]any
		holder, err := g.object.Get(name)
		if err == nil {
			marks, err = holder.Pick(scaleName)
		}
		if source.IsTemporary(err) { // other errors are reported when the holder is listed
			return nil, err
		}
		if isBareDimension(marks) {
			links[i].name, replaced[name] = name, true
		}
	}
	if len(replaced) > 0 {
		links = slices.DeleteFunc(links, func(l link) bool { return replaced[l.stored] })
		slices.SortFunc(links, func(a, b link) int { return strings.Compare(a.name, b.name) })
	}
	return links, nil
}

// scaleAt returns the scale that a variable lists for an axis.
func scaleAt(marks map[string]any, axis int) (scale hdf5.Reference, found bool) {
	attached, _ := itemAt(marks[scalesOfVariable], axis).([]any)
	scale, found = itemAt(attached, len(attached)-1).(hdf5.Reference)
	return scale, found
}

// itemAt returns an item of an attribute that is a list, or nil.
func itemAt(attribute any, i int) any {
	if list, _ := attribute.([]any); i >= 0 && i < len(list) {
		return list[i]
	}
	return nil
}

// isNetCDF reports whether netCDF has written a dataset. Other programs use
// dimension scales too, and older releases of netCDF mark only the scales.
func (d *hdf5Dataset) isNetCDF(marks map[string]any) (bool, error) {
	if marks[dimensionID] != nil || marks[dimensionIDs] != nil {
		return true, nil
	}
	scale, found := scaleAt(marks, 0)
	if !found {
		// A scalar has no scales, so only the file's attributes can tell.
		if len(d.data.Shape()) > 0 && marks[scaleName] == nil {
			return false, nil
		}
		ofFile, err := d.file.root.Pick("_NCProperties", "_nc3_strict")
		return len(ofFile) > 0, onlyIfTemporary(err)
	}
	object, err := d.object.Dereference(scale)
	if err == nil {
		marks, err = object.Pick(scaleName, dimensionID)
	}
	return marks[dimensionID] != nil || isBareDimension(marks), onlyIfTemporary(err)
}

// onlyIfTemporary returns err if it is temporary, and otherwise nil. Other errors
// are reported when their object is listed.
func onlyIfTemporary(err error) error {
	if source.IsTemporary(err) {
		return err
	}
	return nil
}

// padToDimensions pads a variable to the length of each of its unlimited dimensions.
// netCDF stores a variable only as far as it was written.
func (d *hdf5Dataset) padToDimensions(marks map[string]any) error {
	stored, growing, err := d.object.Extent()
	if len(growing) == 0 || err != nil {
		return err
	}
	all, err := d.file.dimensions()
	if err != nil {
		return d.object.Errorf("cannot tell the length of its unlimited dimension: %w", err)
	}
	shape := slices.Clone(stored)
	for _, axis := range growing {
		shape[axis] = max(shape[axis], all.lengths[all.scaleOf(d.object.Reference(), marks, axis)])
	}
	if slices.Equal(shape, stored) {
		return nil
	}
	_, fill := cf.DefaultFill(d.data.DType())
	d.shaped = d.shaped.And(source.Shape(shape))
	d.data, err = d.data.Padded(shape, fill)
	return err
}

// dimensions are those of one netCDF file.
type dimensions struct {
	scales map[string]hdf5.Reference // by id
	// lengths has the length of each unlimited dimension, which is that of its longest
	// variable.
	lengths map[hdf5.Reference]int64
}

// scaleOf returns the scale of an axis of a variable, or 0 if it has none.
func (d dimensions) scaleOf(variable hdf5.Reference, marks map[string]any, axis int) hdf5.Reference {
	if scale, found := scaleAt(marks, axis); found {
		return scale
	}
	if axis == 0 && marks[scaleName] != nil {
		return variable
	}
	return d.scales[fmt.Sprint(itemAt(marks[dimensionIDs], axis))]
}

// findDimensions reads the dimensions of a netCDF file. It walks the whole file,
// since a variable may use a dimension of a group above it.
func findDimensions(root *hdf5.Object) (dimensions, error) {
	type use struct {
		variable hdf5.Reference
		marks    map[string]any
		axis     int
		length   int64
	}
	var uses []use
	d := dimensions{make(map[string]hdf5.Reference), make(map[hdf5.Reference]int64)}
	err := eachDataset(root, make(map[hdf5.Reference]bool), 0, func(o *hdf5.Object) error {
		shape, growing, err := o.Extent()
		if len(growing) == 0 || err != nil {
			return err
		}
		marks, err := o.Pick(netCDFMarks...)
		if marks[scaleName] != nil && marks[dimensionID] != nil {
			d.scales[fmt.Sprint(marks[dimensionID])] = o.Reference()
		}
		for i := 0; i < len(growing) && !isBareDimension(marks); i++ {
			uses = append(uses, use{o.Reference(), marks, growing[i], shape[growing[i]]})
		}
		return err
	})
	for _, u := range uses {
		if scale := d.scaleOf(u.variable, u.marks, u.axis); scale != 0 {
			d.lengths[scale] = max(d.lengths[scale], u.length)
		}
	}
	return d, err
}

// eachDataset visits each dataset at or below o once. It skips dangling and
// unsupported links, which netCDF never makes.
func eachDataset(o *hdf5.Object, seen map[hdf5.Reference]bool, depth int, visit func(*hdf5.Object) error) error {
	if seen[o.Reference()] || o.Kind == hdf5.NamedType || depth > maxDepth {
		return nil
	}
	seen[o.Reference()] = true
	if o.Kind == hdf5.Data {
		return visit(o)
	}
	names, err := o.Names()
	for i := 0; i < len(names) && err == nil; i++ {
		var member *hdf5.Object
		member, err = o.Get(names[i])
		switch {
		case errors.Is(err, hdf5.ErrNotFound), errors.Is(err, errors.ErrUnsupported):
			err = nil
		case err == nil:
			err = eachDataset(member, seen, depth+1, visit)
		}
	}
	return err
}

// holdsStrings reports whether xarray would join a variable's characters into
// strings along the last axis. It does if that dimension has no coordinate variable,
// and is used only as the last axis of character variables.
func (d *hdf5Dataset) holdsStrings() (bool, error) {
	if !d.netCDF || d.data.DType() != array.StringType(npy.Bytes, 1) {
		return false, nil
	}
	marks, err := d.pick(scalesOfVariable)
	last, found := scaleAt(marks, len(d.data.Shape())-1)
	if !found {
		return false, err
	}
	scale, err := d.object.Dereference(last)
	if err == nil {
		marks, err = scale.Pick(scaleName, usesOfScale)
	}
	if err != nil || !isBareDimension(marks) {
		return false, err
	}
	uses, _ := marks[usesOfScale].([]any)
	for _, use := range uses {
		fields, _ := use.([]hdf5.Attribute)
		if len(fields) != 2 {
			return false, nil
		}
		reference, _ := fields[0].Value.(hdf5.Reference)
		user, err := d.dereference(reference)
		if err != nil {
			return false, onlyIfTemporary(err)
		}
		if about := user.describe(); about.dtype.Kind != npy.Bytes || fmt.Sprint(fields[1].Value) != fmt.Sprint(len(about.shape)-1) {
			return false, nil
		}
	}
	return true, nil
}

// maxSearched is the size up to which a variable is searched for unwritten values.
// The search saves most coordinates from getting a decoded form that equals them.
const maxSearched = 1 << 20

// unwrittenValue returns the default fill value, which marks elements that were
// never written in a netCDF variable without a _FillValue. It returns nil if the
// variable can have no such elements.
func (d *hdf5Dataset) unwrittenValue(attributes map[string]any) (value any, err error) {
	dtype, count := d.data.DType(), array.Count(d.data.Shape())
	fill, element := cf.DefaultFill(dtype)
	// Any value of a byte may be data, so there the writer must have asked for
	// filling.
	if !d.netCDF || fill == nil || !cf.TakesDefaultFill(dtype, attributes) || dtype.Size == 1 && !d.data.HasFill() || count == 0 {
		return value, nil
	}
	if count*int64(dtype.Size) > maxSearched {
		return fill, nil
	}
	values := make([]byte, count*int64(dtype.Size))
	a, err := d.data.Array()
	if err == nil {
		err = a.Read(values, 0)
	}
	if err != nil { // reading the decoded form will report the damage
		return fill, onlyIfTemporary(err)
	}
	for stored := range slices.Chunk(values, dtype.Size) {
		if slices.Equal(stored, element) {
			return fill, nil
		}
	}
	return value, nil
}
