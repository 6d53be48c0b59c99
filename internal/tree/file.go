package tree

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// A Content is the bytes of a file, safe for concurrent use.
type Content interface {
	io.ReaderAt
	Size() int64
}

// A File serves a Content. For a sequential reader it computes the next bands (ranges of
// bytes) in the background.
type File struct {
	Content
	// From is what the content is made from. It determines the file's time.
	From source.Inputs
	// Loss, if set, says which value of the source the content cannot express. The file is
	// served, but a copy of it could not take the place of the source.
	Loss error
	// Cache is the cache of the file's source, and provides the buffers for reads. It is nil for
	// content that is in memory. The fields below are then ignored.
	Cache *cache.Cache
	// BandSize is the unit of readahead in bytes. It is 0 for the default, or
	// [readahead.NoBands] for no readahead.
	BandSize int
	// Stream, if set, returns a faster reader of the content for sequential access. See
	// [readahead.Reader.Stream].
	Stream func(closed <-chan struct{}) io.ReaderAt
	// Hold, if set, pins a buffer with the end of the content, so that reads need no copy. See
	// [readahead.Reader.Hold].
	Hold func() (buffer *cache.Entry, last []byte, err error)
	// OnOpen, if set, is called at each Open to start background work. The channel is closed
	// when the handle is, and the work should then stop.
	OnOpen func(closed <-chan struct{})
	// OnFinish, if set, is called when a handle is closed, if its last run of sequential reads
	// covered over half of the file and reached the end. It may be called once for each handle.
	// Views use it to retire cache entries that will not be needed again.
	OnFinish func()
}

// ArrayFile returns a as a .npy file.
func ArrayFile(c *cache.Cache, a npy.Array, from source.Inputs) *File {
	return &File{Content: npy.NewFile(a), From: from, Cache: c}
}

// BytesFile returns the file that holds data.
func BytesFile(data []byte, from source.Inputs) *File {
	return &File{Content: bytes.NewReader(data), From: from}
}

// UseFewBands makes the bands so large that only two fit in the room for readahead. That
// suits a file for which every band has to read or decode the same stored data again.
func (f *File) UseFewBands() { f.BandSize = int(max(f.Cache.Capacity()/10, 1<<20)) }

// FitBands chooses the band size for a file whose largest matrix is matrix. workingSet is
// how many bytes of cached data that matrix reads repeatedly. If it is 0, the band size is
// left as it is.
func (f *File) FitBands(matrix npy.Array, workingSet int64) {
	// Below minBanded, handing bands to another core costs more than filling them.
	const minBanded, minRows = 3 << 20, 32
	capacity := f.Cache.Capacity()
	switch {
	case workingSet == 0:
	case workingSet > capacity/2:
		f.UseFewBands()
	case f.Size() < minBanded:
		f.BandSize = readahead.NoBands
	default:
		// A band of a symmetric matrix needs a slice of every stored row above it. More rows in a
		// band make those slices longer, which is faster.
		rowSize := array.Count(matrix.Shape()[1:]) * int64(matrix.DType().Size)
		f.BandSize = int(min(max(minRows*rowSize, 1<<20), capacity/16))
	}
}

// ModTime implements [views.File].
func (f *File) ModTime() time.Time { return f.From.ModTime() }

// Inputs implements [Made].
func (f *File) Inputs() source.Inputs { return f.From }

// Open implements [views.File].
func (f *File) Open() (views.Handle, error) {
	if f.Cache == nil {
		return inMemory{f.Content}, nil
	}
	r := readahead.New(f.Content, f.Size(), f.BandSize, f.Cache)
	r.Stream = f.Stream
	r.Hold = f.Hold
	if f.OnOpen != nil {
		f.OnOpen(r.Closed())
	}
	if f.OnFinish != nil {
		return finishing{r, f.OnFinish}, nil
	}
	return r, nil
}

type inMemory struct{ io.ReaderAt }

func (inMemory) Close() error { return nil }

// finishing is a handle that calls [File.OnFinish].
type finishing struct {
	*readahead.Reader
	onFinish func()
}

func (f finishing) Close() error {
	err := f.Reader.Close()
	if err == nil && f.Finished() {
		f.onFinish()
	}
	return err
}

// Copy writes all of file to w, or fails.
func Copy(w io.Writer, file views.File) error {
	handle, err := file.Open()
	if err != nil {
		return err
	}
	defer handle.Close()
	buf := make([]byte, min(file.Size()+1, 1<<20))
	// Hiding w's ReadFrom keeps it from reading in pieces of 32 KiB.
	n, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(handle, 0, file.Size()), buf)
	if err == nil && n < file.Size() {
		return fmt.Errorf("got %d of %d bytes: %w", n, file.Size(), io.ErrUnexpectedEOF)
	}
	return err
}
