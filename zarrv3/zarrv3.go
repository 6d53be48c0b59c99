// Package zarrv3 reads parts of Zarr arrays, in format 3 or 2. Use [OpenDir] for an array
// on disk, or [Open] for one in a [Store] of your own.
//
// Zarr cuts an array into chunks, which are boxes of one shape, and compresses each. A
// read fetches and decodes as little of them as the format allows. A chunk that is not
// stored reads as the array's fill value.
//
// Reads check for all the damage that the format can reveal, and an error names the stored
// object and the cause. If the array may be sound but uses a type, codec or extension that
// this package does not support, the error wraps [errors.ErrUnsupported].
package zarrv3

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/format/zarr"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/npy"
)

// An Array is an open Zarr array. It implements [npy.Array], and is safe for
// concurrent use.
//
// A method that is given a range or a row outside the array returns an error
// that wraps [io/fs.ErrInvalid].
type Array struct {
	array *zarr.Array
	free  func()
}

// DType implements [npy.Array].
func (a *Array) DType() npy.DType { return a.array.DType() }

// Shape implements [npy.Array].
func (a *Array) Shape() []int64 { return a.array.Shape() }

// Read implements [npy.Array]. It decodes the chunks that it needs in parallel.
func (a *Array) Read(dst []byte, first int64) error { return a.array.Read(dst, first) }

// Gather fills dst with the given rows, in the given order. A row is an index along the
// first axis. Gather goes chunk by chunk, and decodes only the parts that hold those rows.
func (a *Array) Gather(dst []byte, rows []int64) error { return a.array.Gather(dst, rows) }

// Close frees the array's cache, unless it uses the shared one. For an array from
// [OpenDir] it also closes the files, and reads that need them then fail with
// [io/fs.ErrClosed].
func (a *Array) Close() error {
	a.free()
	return nil
}

// Options adjust how an array is opened. The zero value has the defaults.
type Options struct {
	// CacheSize is how many bytes of decoded data the array may keep in memory. If it is 0,
	// the array uses one cache of 256 MiB that all such arrays share.
	CacheSize int64
}

var sharedCache = cache.New(256 << 20)

// newCache returns the cache of one array, and the function that frees it.
func (o *Options) newCache() (c *cache.Cache, free func(), err error) {
	switch {
	case o == nil || o.CacheSize == 0:
		// Each array gets its own limits on work, so that one whose Store hangs does not
		// delay the others.
		return sharedCache.Share(false), func() {}, nil
	case o.CacheSize < 0:
		return nil, nil, fmt.Errorf("zarrv3: the cache size %d is negative", o.CacheSize)
	}
	c = cache.New(o.CacheSize)
	return c, c.Close, nil
}

// OpenDir opens the array whose zarr.json or .zarray file is in dir.
//
// It first records the versions of the array's files. A read returns the array as it was
// at that moment, or fails, and never mixes old and new chunks. The array holds open files
// and memory until [Array.Close] is called or ctx is done.
func OpenDir(ctx context.Context, dir string, opts Options) (*Array, error) {
	dir, err := ospath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c, freeCache, err := opts.newCache()
	if err != nil {
		return nil, err
	}
	const descriptors = 32 // few, since a program may open many arrays
	ctx, cancel := context.WithCancelCause(ctx)
	files := source.New(ctx, local.New(dir, descriptors), c)
	free := sync.OnceFunc(func() {
		cancel(source.ErrClosed)
		files.CloseIdle()
		freeCache()
	})
	context.AfterFunc(ctx, free)
	array, err := zarr.OpenFolder(files.Root())
	if err != nil {
		free()
		return nil, err
	}
	return &Array{array, free}, nil
}

// Open opens the array at path in a store. The path is the prefix of the array's keys, and
// is empty for an array at the top. The error wraps [io/fs.ErrNotExist] if there is no
// metadata of either format there. If opts is nil, Open uses the defaults, and the array
// need not be closed.
//
// Open reads only the metadata, unless the array holds text of variable length. It then
// reads all stored chunks, since the longest value decides the [npy.DType].
func Open(store Store, path string, opts *Options) (*Array, error) {
	c, free, err := opts.newCache()
	if err != nil {
		return nil, err
	}
	array, err := zarr.Open(adapter{store}, path, c)
	if err != nil {
		free()
		return nil, err
	}
	return &Array{array, free}, nil
}

// A Store holds the objects of Zarr arrays under slash-separated keys.
//
// An [Array] opens a key again if it needs an object that its cache has dropped, and fails
// if the size or modification time has changed. It remembers these only for the first
// 4,096 objects, so a Store should not change while it is being read.
type Store interface {
	// Open returns the object at key. If there is none, its error must wrap
	// [io/fs.ErrNotExist]. Any other error fails the read that needed the object.
	Open(key string) (Object, error)
}

// An Object is a stored value, such as a file. It needs no closing.
type Object interface {
	io.ReaderAt
	// Size returns the length in bytes.
	Size() int64
	// Name identifies the object in error messages.
	Name() string
	// ModTime returns when the object was written. With Size, it reveals a change.
	ModTime() time.Time
}

// adapter makes a [zarr.Objects] of a Store.
type adapter struct{ store Store }

func (a adapter) Open(key string) (zarr.Object, error) { return a.store.Open(key) }
