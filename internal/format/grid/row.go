package grid

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A Row is a set of chunks that a sequential reader alternates between. Take the first
// axis along which a chunk has more than one element. A row is all chunks that have the
// same position along that axis and the axes before it.
type Row struct {
	Chunks   int64
	Elements int64 // how many elements of the array a row covers
	Cost     int64 // the bytes of cache that a decoded row takes
}

// Row returns the row of a layout that has passed [Layout.Check].
func (l Layout) Row() Row {
	row, chunks, elements := Row{Chunks: 1, Elements: 1}, int64(1), int64(1)
	for i, length := range slices.Backward(l.Shape) {
		if thickness := min(length, l.ChunkShape[i]); thickness > 1 {
			row.Chunks, row.Elements = chunks, thickness*elements
		}
		chunks, elements = chunks*CountAlong(length, l.ChunkShape[i]), elements*length
	}
	// The cache rounds large buffers up, and charges double for the heap.
	const minOffHeap, bookkeeping = 32 << 10, 4 << 10
	size := array.Count(l.ChunkShape) * int64(l.ElementSize)
	if size < minOffHeap {
		size *= 2
	}
	row.Cost = row.Chunks * min(size+size/16+bookkeeping, array.MaxBytes/max(row.Chunks, 1)+1)
	return row
}
