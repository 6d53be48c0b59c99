package hdf5

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// Extent returns the shape of a dataset of any type, and the axes along which it
// can grow without end.
func (o *Object) Extent() (shape []int64, growing []int, err error) {
	h, err := o.file.readHeader(o.address)
	if err != nil {
		return nil, nil, o.wrap(err)
	}
	m, found := h.find(dataspaceMessage)
	if !found {
		return nil, nil, o.Errorf("is not a dataset")
	}
	c := o.file.open("dataspace", m)
	space := parseDataspace(c, 1)
	for axis, limit := range space.limits {
		if limit == unlimited {
			growing = append(growing, axis)
		}
	}
	return space.shape, growing, o.wrap(c.err)
}

// HasFill reports whether the dataset has a fill value for unwritten elements.
func (d *Dataset) HasFill() bool { return len(d.fill) > 0 }

// A padding is what lies beyond the stored part of a dataset.
type padding struct {
	stored  *Dataset
	element []byte // as [Dataset.read] gives it
}

// Padded returns the dataset as if it had grown to shape, which must be at least as
// large along every axis. The new elements hold its fill value. If it has none they hold
// fallback, which is one element of its DType, or empty for zeros.
func (d *Dataset) Padded(shape []int64, fallback []byte) (*Dataset, error) {
	shape = slices.Concat(shape, d.shape[len(shape):]) // the axes of an array type
	if err := array.CheckShape(shape, max(d.element.size, d.conversion.To.Size)); err != nil {
		return nil, d.wrap(err)
	}
	element := make([]byte, d.element.size)
	copy(element, fallback)
	if d.HasFill() {
		copy(element, d.fill)
		d.convertInPlace(element)
	}
	padded := *d
	padded.shape, padded.padding = shape, &padding{d, element}
	return &padded, nil
}

// read fills dst from flat index first of the padded shape.
func (p *padding) read(dst []byte, first int64, shape []int64) error {
	// A run is contiguous in both shapes. It starts at the last axis that has grown.
	stored, size, axis := p.stored.shape, int64(len(p.element)), len(shape)-1
	for axis > 0 && stored[axis] == shape[axis] {
		axis--
	}
	storedRun := array.Count(stored[axis:])
	return array.Rows(dst, first, array.Count(shape[axis:]), int(size), func(part []byte, run, column int64) error {
		start, stride, present := column, storedRun, max(storedRun-column, 0)
		for outer := axis - 1; outer >= 0; outer-- {
			index := run % shape[outer]
			if index >= stored[outer] {
				present = 0
			}
			start, stride, run = start+index*stride, stride*stored[outer], run/shape[outer]
		}
		split := min(present*size, int64(len(part)))
		for element := range slices.Chunk(part[split:], int(size)) {
			copy(element, p.element)
		}
		if split == 0 {
			return nil
		}
		return p.stored.read(part[:split], start)
	})
}
