package hdf5

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// minSlice is the smallest part of a chunk, in bytes, that is worth a read of its own.
const minSlice = 4 << 10

// A chunkLocator locates the chunks of a dataset for its grid.
type chunkLocator struct {
	description
	file  *file
	index chunkIndex
	// slices is how many of the grid's chunks make up one stored chunk. When
	// single rows will be read, each row of an unfiltered chunk is given to the
	// grid as a chunk of its own, so that the rows around it are not read too.
	slices int64
}

// loadChunked sets up the dataset's grid. Contiguous data that was never written
// comes here too, and is treated as one absent chunk.
func (d *Dataset) loadChunked(s description) error {
	l, err := d.gridLayout(s)
	if err != nil {
		return err
	}
	locator := &chunkLocator{description: s, file: d.file, slices: 1}
	if locator.index, err = d.file.openChunkIndex(s.layout, s.space); err != nil {
		return err
	}
	d.filtered = s.chunked && len(s.filters) > 0
	if d.byRow && s.chunked && !d.filtered && s.chunkSize/s.chunkShape[0] >= minSlice && !slices.Equal(l.ChunkShape[1:], l.Shape[1:]) {
		locator.slices, l.ChunkShape[0] = l.ChunkShape[0], 1
	}
	if d.chunks, err = grid.New(l, d.file.cache, locator.locate); err != nil {
		return err
	}
	return d.checkFilters(locator)
}

// checkFilters refuses a dataset if a chunk went through an unsupported filter. A writer
// may skip an optional filter, so one that is listed may never have been applied. That
// is why this checks each chunk's mask.
func (d *Dataset) checkFilters(s *chunkLocator) error {
	unsupported := firstUnsupported(s.filters)
	if unsupported == nil || !s.chunked {
		return nil
	}
	if d.checkScan() != nil {
		return unsupported
	}
	counts := make([]int64, len(s.chunkShape))
	for axis, length := range s.chunkShape {
		counts[axis] = ceilDiv(s.space.shape[axis], length)
	}
	position := make([]int64, len(counts))
	for number := range array.Count(counts) {
		for axis, count := range slices.Backward(counts) {
			position[axis], number = number%count, number/count
		}
		if _, _, err := s.find(position); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dataset) gridLayout(s description) (grid.Layout, error) {
	l := grid.Layout{Shape: d.shape, ElementSize: d.element.size}
	for _, length := range d.shape {
		l.ChunkShape = append(l.ChunkShape, max(length, 1))
	}
	if s.chunked && (len(s.chunkShape) != len(s.space.shape) || s.chunkSize/array.Count(s.chunkShape) != int64(s.datatype.size)) {
		return l, fmt.Errorf("has chunks of shape %v that do not suit its shape and type", s.chunkShape)
	}
	copy(l.ChunkShape, s.chunkShape)
	if len(s.fill) > 0 {
		l.Fill = s.fill[:l.ElementSize]
		if !slices.Equal(s.fill, slices.Repeat(l.Fill, len(s.fill)/l.ElementSize)) {
			return l, unsupportedf("a fill value that is an array of differing items")
		}
	}
	return l, nil
}

func (s *chunkLocator) locate(position []int64) (grid.Chunk, error) {
	var slice int64
	position = slices.Clone(position[:len(s.space.shape)])
	if s.slices > 1 {
		position[0], slice = position[0]/s.slices, position[0]%s.slices
	}
	chunk, filters, err := s.find(position)
	switch {
	case err != nil || chunk.address == undefined:
		return grid.Chunk{}, inChunk(position, err)
	case len(filters) == 0:
		size := chunk.size / s.slices
		return grid.Chunk{Plain: io.NewSectionReader(s.file, chunk.address+slice*size, size)}, nil
	default:
		source.Announce(s.file.source, s.file.base+chunk.address, chunk.size)
		return grid.Chunk{Decode: func(dst []byte, _ int64) error {
			err := s.file.decode(dst, chunk, filters)
			if err != nil && !isReadError(err) {
				s.file.forget(chunk.address, chunk.size)
			}
			return inChunk(position, err)
		}}, nil
	}
}

// find returns a chunk, and the filters that it went through.
func (s *chunkLocator) find(position []int64) (storedChunk, []filter, error) {
	chunk, err := s.index.find(position)
	if err != nil || chunk.address == undefined {
		return unwritten, nil, err
	}
	filters := applied(s.filters, chunk.skipped)
	for axis, i := range position {
		if s.rawEdges && (i+1)*s.chunkShape[axis] > s.space.shape[axis] {
			filters = nil
		}
	}
	if err := cmp.Or(firstUnsupported(filters), s.file.within(chunk.address, chunk.size)); err != nil {
		return unwritten, nil, err
	}
	return chunk, filters, checkStoredSize(filters, chunk.size, s.chunkSize)
}

func inChunk(position []int64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("chunk %v: %w", position, err)
}

// A chunkedArray is an [npy.Array] that also offers Gather and Stream of [grid.Grid].
type chunkedArray struct {
	*Dataset
	dtype npy.DType
}

func (a chunkedArray) DType() npy.DType { return a.dtype }

func (a chunkedArray) Read(dst []byte, first int64) error { return a.read(dst, first) }

func (a chunkedArray) Gather(dst []byte, rows []int64) error {
	return a.finish(dst, a.chunks.Gather(dst, rows))
}

func (a chunkedArray) Stream(closed <-chan struct{}) npy.Array {
	streaming := *a.Dataset
	streaming.chunks = a.chunks.Stream(closed)
	return chunkedArray{&streaming, a.dtype}
}
