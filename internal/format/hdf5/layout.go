package hdf5

import "github.com/shardfs/shardfs/internal/base/array"

// A layout says where the elements of a dataset are.
type layout struct {
	chunked bool
	address int64 // of the elements, or of the chunk index
	size    int64 // of the elements or of a single chunk; undefined if not stored

	index      indexKind
	chunkShape []int64
	chunkSize  int64  // before filters
	skipped    uint64 // the filter mask of a single chunk
	rawEdges   bool   // chunks that extend past the dataset's edge are not filtered
}

const compactClass, contiguousClass, chunkedClass, virtualClass = 0, 1, 2, 3

// parseLayout parses a layout message whose data lies at address.
func parseLayout(c *cursor, address int64) *layout {
	version := c.version(1, 5)
	if version < 3 {
		return parseOldLayout(c, address)
	}
	l := &layout{}
	switch class := c.byte(); {
	case class == compactClass:
		l.parseCompact(c, address, 2)
	case class == contiguousClass:
		l.address, l.size = c.address(), c.length()
	case class == chunkedClass && version == 3:
		axes := c.byte()
		l.address = c.address()
		l.parseChunkShape(c, axes, 4)
	case class == chunkedClass:
		l.parseChunked(c)
	case class == virtualClass:
		c.fail(unsupportedf("virtual datasets (name the files that hold the values, or copy those into a plain dataset with h5py)"))
	default:
		c.fail(unsupportedf("layout class %d", class))
	}
	return l
}

func parseOldLayout(c *cursor, address int64) *layout {
	l := &layout{size: undefined}
	axes, class := c.byte(), c.byte()
	c.skip(5)
	c.require(class <= chunkedClass, "is of no known class")
	if class == compactClass {
		c.skip(4 * axes)
		l.parseCompact(c, address, 4)
		return l
	}
	l.address = c.address()
	if class == chunkedClass {
		l.parseChunkShape(c, axes, 4)
	}
	return l
}

// parseCompact treats the elements as contiguous data that lies inside the header.
func (l *layout) parseCompact(c *cursor, address int64, sizeSize int) {
	l.size = c.count(sizeSize)
	l.address = address + int64(c.at)
	c.skip(int(l.size))
}

// parseChunkShape parses lengths whose last is the size of an element.
func (l *layout) parseChunkShape(c *cursor, axes, lengthSize int) {
	c.require(axes >= 2 && lengthSize <= 8, "has chunks of an impossible shape")
	lengths := make([]int64, axes)
	for axis := range lengths {
		lengths[axis] = c.count(lengthSize)
		c.require(lengths[axis] > 0, "has empty chunks")
	}
	if c.err != nil {
		return
	}
	c.fail(array.CheckShape(lengths[:axes-1], int(lengths[axes-1])))
	l.chunked, l.chunkShape, l.chunkSize = true, lengths[:axes-1], array.Count(lengths)
}

func (l *layout) parseChunked(c *cursor) {
	const rawEdges, singleIsFiltered = 1 << 0, 1 << 1
	flags := c.byte()
	l.parseChunkShape(c, c.byte(), c.byte())
	l.rawEdges, l.index, l.size = flags&rawEdges != 0, indexKind(c.byte()), l.chunkSize
	// The parameters that are skipped here are repeated in the index's own header.
	switch l.index {
	case singleIndex:
		if flags&singleIsFiltered != 0 {
			l.size, l.skipped = c.length(), c.uint(4)
		}
	case implicitIndex:
	case fixedArrayIndex:
		c.skip(1)
	case extensibleArrayIndex:
		c.skip(5)
	case bTree2Index:
		c.skip(6)
	default:
		c.fail(unsupportedf("chunk index of type %d", l.index))
	}
	l.address = c.address()
}

// parseFill returns the value of unwritten elements, or nothing for zeros.
func parseFill(c *cursor, kind messageType) []byte {
	const never = 1
	defined, when := true, 0
	if kind == fillMessage {
		if c.version(1, 3) < 3 {
			c.skip(1)
			when, defined = c.byte(), c.byte() != 0
		} else {
			flags := c.byte()
			when, defined = flags>>2&3, flags&(1<<5) != 0
		}
	}
	if !defined || when == never {
		return nil
	}
	return c.bytes(int(max(c.optional(4), 0)))
}
