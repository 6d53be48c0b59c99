package arrays

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// arrayFile opens an array as a file, and tunes its readahead to the array's chunks.
func arrayFile(log *omission.Log, d dataset) (views.File, error) {
	a, inputs, err := d.open()
	if err != nil {
		return nil, err
	}
	file, chunkShape := tree.ArrayFile(d.cache(), a, inputs), d.describe().chunkShape
	if chunkShape == nil || array.Count(a.Shape()) == 0 {
		return file, nil
	}
	row, capacity := grid.Layout{Shape: a.Shape(), ChunkShape: chunkShape, ElementSize: cachedSize(a)}.Row(), d.cache().Capacity()
	// The decodes in flight need room for their input and their output.
	readBuffers := min(row.Cost, 3*int64(parallel.Cores)*(row.Cost/row.Chunks))
	switch spare := capacity - row.Cost; {
	case spare < readBuffers:
		file.UseFewBands()
		file.Content = npy.NewFile(warnOnBulkRead(a, func() {
			needed, remedy := enoughMiB(row.Cost), "raise --cache-size"
			if limit := d.cache().LimitAgainst(needed << 20); limit != "" {
				remedy = "`" + limit + "` leaves no room for a cache that is large enough, so raise that limit first"
			}
			log.Warn("a row of chunks does not fit the cache, so chunks are decoded more than once; "+remedy,
				"source", d.origin(), "cache_size", humanize.IBytes(uint64(capacity)), "needed", fmt.Sprintf("%dMiB", needed))
		}))
		return file, nil
	case spare < capacity/4:
		file.BandSize = readahead.NoBands // bands would evict the row of chunks from the cache
		return file, nil
	}
	if s, ok := a.(array.Streamer); ok {
		file.Stream = func(closed <-chan struct{}) io.ReaderAt { return npy.NewFile(s.Stream(closed)) }
	}
	return file, nil
}

// cachedSize returns the size of an element of a in the chunks that are cached.
func cachedSize(a npy.Array) int {
	if converted, ok := a.(*array.Converted); ok {
		return cachedSize(converted.Stored)
	}
	return a.DType().Size
}

// enoughMiB returns a cache size that holds cost bytes beside the buffers of a read.
func enoughMiB(cost int64) int64 { return (cost+cost/4)>>20 + 16 }

// warnOnBulkRead wraps a so that it calls warn, once, when more than 1 MiB or half
// of the array has been read.
func warnOnBulkRead(a npy.Array, warn func()) npy.Array {
	var (
		total     atomic.Int64
		once      sync.Once
		threshold = min(array.Count(a.Shape())*int64(a.DType().Size)/2, 1<<20)
	)
	return array.New(a.DType(), a.Shape(), func(dst []byte, first int64) error {
		if total.Add(int64(len(dst))) > threshold {
			once.Do(warn)
		}
		return a.Read(dst, first)
	})
}
