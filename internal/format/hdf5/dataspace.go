package hdf5

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// unlimited is the limit of an axis that can grow without end.
const unlimited = undefined

type dataspace struct {
	shape  []int64 // empty for a scalar
	limits []int64 // what each axis can grow to
	null   bool    // the dataset or attribute has a type, but no value
}

// parseDataspace fails c if the shape is over the limits for elements of elementSize.
func parseDataspace(c *cursor, elementSize int) dataspace {
	const hasLimits, nullKind = 1 << 0, 2
	version, rank, flags := c.version(1, 2), c.byte(), c.byte()
	s := dataspace{shape: make([]int64, rank), null: c.byte() == nullKind && version == 2}
	if version == 1 {
		c.skip(4)
	}
	for axis := range s.shape {
		s.shape[axis] = c.length()
	}
	s.limits = slices.Clone(s.shape)
	for axis := 0; axis < rank && flags&hasLimits != 0; axis++ {
		s.limits[axis] = c.limit()
		c.require(s.limits[axis] == unlimited || s.limits[axis] >= s.shape[axis], "is larger than its own limits")
	}
	c.fail(array.CheckShape(s.shape, elementSize))
	return s
}

// size returns the number of bytes that the elements take.
func (s dataspace) size(t *datatype) int64 { return array.Count(s.shape) * int64(t.size) }
