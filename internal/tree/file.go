package tree

import (
	"bytes"
	"io"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// A Content is the bytes of a file, safe for concurrent use.
type Content interface {
	io.ReaderAt
	Size() int64
}

// A File serves a Content, and keeps bands of it ready ahead of a sequential
// reader.
type File struct {
	Content
	Time  time.Time
	Cache *cache.Cache // lends the bands; nil turns readahead off
	// BandSize is the unit of readahead in bytes, if the default does not suit.
	BandSize int
	// OnOpen, if set, is called at each Open to start background work, which
	// should end when closed is.
	OnOpen func(closed <-chan struct{})
	// OnRead, if set, is called when a reader who has reached the end closes the file.
	OnRead func()
}

// ArrayFile returns a as a .npy file.
func ArrayFile(c *cache.Cache, a npy.Array, modTime time.Time) *File {
	return &File{Content: npy.NewFile(a), Time: modTime, Cache: c}
}

// BytesFile returns the file that holds data.
func BytesFile(data []byte, modTime time.Time) *File {
	return &File{Content: bytes.NewReader(data), Time: modTime}
}

// UseFewBands suits a file whose sources do not fit the cache, so that each
// band decodes them anew. Two such bands fit the share of readahead.
func (f *File) UseFewBands() { f.BandSize = int(max(f.Cache.Capacity()/10, 1<<20)) }

// ModTime implements [views.File].
func (f *File) ModTime() time.Time { return f.Time }

// Open implements [views.File].
func (f *File) Open() (views.Handle, error) {
	r := readahead.New(f.Content, f.Size(), f.BandSize, f.Cache)
	if f.OnOpen != nil {
		f.OnOpen(r.Closed())
	}
	if f.OnRead != nil {
		return finishing{r, f.OnRead}, nil
	}
	return r, nil
}

type finishing struct {
	*readahead.Reader
	onRead func()
}

func (f finishing) Close() error {
	if f.Finished() {
		defer f.onRead()
	}
	return f.Reader.Close()
}

// Copy writes the content of file to w.
func Copy(w io.Writer, file views.File) error {
	handle, err := file.Open()
	if err != nil {
		return err
	}
	defer handle.Close()
	buf := make([]byte, min(file.Size()+1, 1<<20))
	// Hiding w's ReadFrom keeps it from reading in pieces of 32 KiB.
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(handle, 0, file.Size()), buf)
	return err
}
