package grid

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A Row is the chunks that a sequential reader alternates between: those side
// by side at one position along the first axis that chunks are thick in.
type Row struct {
	Chunks   int64
	Elements int64 // of the array, in one row
	Cost     int64 // the bytes of cache that hold it, decoded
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
