package hdf5

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A storedChunk says where a chunk is.
type storedChunk struct {
	address, size int64
	skipped       uint64 // bit i is set if filter i was not applied
}

// unwritten stands for a chunk that is not in the file, and reads as the fill value.
var unwritten = storedChunk{address: undefined}

// A chunkIndex finds a chunk by its position in the grid. It reads only the
// blocks on the way to that chunk.
type chunkIndex interface {
	find(position []int64) (storedChunk, error)
}

type indexKind int

const (
	bTree1Index indexKind = iota
	singleIndex
	implicitIndex
	fixedArrayIndex
	extensibleArrayIndex
	bTree2Index
)

func (f *file) openChunkIndex(l *layout, space dataspace) (chunkIndex, error) {
	switch {
	case l.address == undefined:
		return linearIndex{entry: func(int64) (storedChunk, error) { return unwritten, nil }}, nil
	case l.index == bTree1Index:
		return &chunkTree1{blockCache: f.newBlockCache(), root: l.address, chunkShape: l.chunkShape}, nil
	case l.index == bTree2Index:
		return f.openChunkTree2(l.address, l)
	}
	strides, err := linearStrides(space.limits, l.chunkShape, l.index == extensibleArrayIndex)
	if err != nil {
		return nil, err
	}
	index := linearIndex{strides: strides}
	switch l.index {
	case singleIndex:
		index.entry = l.singleChunk
	case implicitIndex:
		index.entry = l.implicitChunk
	case fixedArrayIndex:
		index.entry, err = f.openFixedArray(l)
	default:
		index.entry, err = f.openExtensibleArray(l)
	}
	return index, err
}

// A linearIndex numbers the chunks of the largest grid that a dataset can grow to.
type linearIndex struct {
	strides []int64
	entry   func(number int64) (storedChunk, error)
}

func (x linearIndex) find(position []int64) (storedChunk, error) {
	var number int64
	for axis, stride := range x.strides {
		if position[axis] > (maxLength-number)/stride {
			return unwritten, errors.New("has an absurd number of chunks")
		}
		number += position[axis] * stride
	}
	return x.entry(number)
}

// linearStrides numbers chunks in C order, except that the unlimited axis of
// an extensible dataset varies slowest.
func linearStrides(limits, chunkShape []int64, extensible bool) ([]int64, error) {
	strides, stride := make([]int64, len(limits)), int64(1)
	growing := slices.Index(limits, unlimited)
	for axis, limit := range slices.Backward(limits) {
		if extensible && axis == growing {
			continue
		}
		chunks := max(ceilDiv(limit, chunkShape[axis]), 1)
		if limit == unlimited || chunks > array.MaxBytes/stride {
			return nil, fmt.Errorf("maximum shape %v does not suit its chunk index", limits)
		}
		strides[axis], stride = stride, stride*chunks
	}
	if growing >= 0 {
		strides[growing] = stride
	}
	return strides, nil
}

func (l *layout) singleChunk(number int64) (storedChunk, error) {
	if number > 0 {
		return unwritten, errors.New("has several chunks but an index for one")
	}
	return storedChunk{address: l.address, size: l.size, skipped: l.skipped}, nil
}

func (l *layout) implicitChunk(number int64) (storedChunk, error) {
	if number > maxLength/l.chunkSize {
		return unwritten, errors.New("has a chunk at an absurd address")
	}
	return storedChunk{address: l.address + number*l.chunkSize, size: l.chunkSize}, nil
}

// An entryFormat is how the newer indexes store a chunk: its address and, if
// the dataset has filters, its size and filter mask.
type entryFormat struct {
	size      int
	sizeSize  int   // the width of the size field; 0 without filters
	chunkSize int64 // the size without filters
}

func (f *file) entryFormat(size int, l *layout) (entryFormat, error) {
	e := entryFormat{size: size, chunkSize: l.chunkSize}
	if size != f.addressSize {
		e.sizeSize = size - f.addressSize - 4
		if e.sizeSize < 1 || e.sizeSize > 8 {
			return e, fmt.Errorf("chunk index has entries of %d bytes", size)
		}
	}
	return e, nil
}

// parse reads the entry that comes i entries after c.
func (e entryFormat) parse(c *cursor, i int64) (storedChunk, error) {
	c.skip(int(i) * e.size)
	chunk := storedChunk{address: c.address(), size: e.chunkSize}
	if e.sizeSize > 0 {
		chunk.size, chunk.skipped = c.count(e.sizeSize), c.uint(4)
	}
	return chunk, c.err
}
