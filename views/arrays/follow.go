package arrays

import (
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// A chunkedFile follows each of its readers. For a sequential one it decodes
// the next rows of chunks, since bands alone would all wait for the same large chunk.
type chunkedFile struct {
	*tree.File
	array npy.Array
	step  int64 // the elements in a row of chunks
	rows  int64 // how many to keep ready
}

// Open implements [views.File].
func (f *chunkedFile) Open() (views.Handle, error) {
	follower, file := &follower{Array: f.array, file: f}, *f.File
	file.Content = npy.NewFile(follower)
	file.OnOpen = func(closed <-chan struct{}) { follower.closed = closed }
	return file.Open()
}

// A follower is the array as one handle reads it.
type follower struct {
	npy.Array
	file   *chunkedFile
	closed <-chan struct{}

	mu      sync.Mutex    // guards all below
	stream  npy.Array     // nil until there has been a sequence
	run     readahead.Run // in elements
	fetched int64         // where the next prefetch starts
	busy    bool
}

// Read implements [npy.Array].
func (f *follower) Read(dst []byte, first int64) error {
	return f.follow(first, first+int64(len(dst)/f.DType().Size)).Read(dst, first)
}

// follow notes a read, and returns the form of the array that suits it.
func (f *follower) follow(first, end int64) npy.Array {
	f.mu.Lock()
	defer f.mu.Unlock()
	band := int64(bandSize/f.DType().Size + 1)
	// Bands are filled side by side, so they come only roughly in order.
	if !f.run.Note(first, end, int64(parallel.Cores+2)*band) {
		f.fetched = end
	}
	// Small reads that merely lie close together are no sequence.
	if end-first < band/2 || f.run.Length() <= 2*band {
		return f.Array
	}
	if f.stream == nil {
		f.stream = f.Array
		if s, ok := f.Array.(array.Streamer); ok {
			f.stream = s.Stream(f.closed)
		}
	}
	if ahead, ok := f.stream.(array.Prefetcher); ok && f.file.rows > 0 && !f.busy {
		f.busy = f.file.Cache.Ahead(func() error {
			for first, count := f.nextRange(); count > 0; first, count = f.nextRange() {
				_ = ahead.Prefetch(first, count, f.closed) // the reader meets the same error if it gets that far
			}
			return nil
		})
	}
	return f.stream
}

// nextRange claims what is to be decoded next. With nothing, the prefetch ends.
func (f *follower) nextRange() (first, count int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first = max(f.fetched, f.run.End())
	f.fetched = max(first, min((f.run.End()/f.file.step+1+f.file.rows)*f.file.step, array.Count(f.Shape())))
	f.busy = f.fetched > first
	return first, f.fetched - first
}
