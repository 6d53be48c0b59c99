// Package zarrv3 reads ranges of Zarr arrays, of format 3 or 2. Start with
// [OpenDir].
//
// Zarr cuts an array into chunks, which are boxes of one shape, and compresses
// each. The package reads and decodes as little as the format allows. A chunk
// that is not stored reads as the array's fill value.
//
// Whatever the format can reveal about damage is checked, and an error names the
// object and the cause. It wraps [errors.ErrUnsupported] if the array may be
// sound, but has a type, codec or extension that is not read.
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

// An Array is an open Zarr array: an [npy.Array], safe for concurrent use.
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

// Read implements [npy.Array]. What has to be decoded is decoded in parallel.
func (a *Array) Read(dst []byte, first int64) error { return a.array.Read(dst, first) }

// Gather fills dst with the given rows, which are indexes along the first
// axis. It goes chunk by chunk, and decodes only the blocks that hold them.
func (a *Array) Gather(dst []byte, rows []int64) error { return a.array.Gather(dst, rows) }

// Close frees the array's cache, unless that is shared. It also closes the files
// of an array from [OpenDir], and reads that need them then fail with [io/fs.ErrClosed].
func (a *Array) Close() error {
	a.free()
	return nil
}

// Options adjust how an array is opened. The zero value has the defaults.
type Options struct {
	// CacheSize is how many bytes of decoded data the array may keep. With 0, it
	// shares one cache of 256 MiB with all other such arrays.
	CacheSize int64
}

var sharedCache = cache.New(256 << 20)

// newCache returns the cache of one array, and the function that frees it.
func (o *Options) newCache() (c *cache.Cache, free func(), err error) {
	switch {
	case o == nil || o.CacheSize == 0:
		return sharedCache.Share(false), func() {}, nil // so that a store that hangs holds up no other
	case o.CacheSize < 0:
		return nil, nil, fmt.Errorf("zarrv3: the cache size %d is negative", o.CacheSize)
	}
	c = cache.New(o.CacheSize)
	return c, c.Close, nil
}

// OpenDir opens the array in a folder: the one that has its zarr.json or .zarray.
//
// It first records the versions of the array's files. Reads give the array as
// it was at that moment, or fail; they never mix old and new chunks. The array
// holds descriptors and memory until [Array.Close] is called or ctx is done.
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

// Open opens the array whose keys start with path, which may be empty. The error
// wraps [io/fs.ErrNotExist] if there is no metadata of either format. With a nil
// opts it uses the defaults, and the array needs no closing.
//
// Open reads only the metadata, except that it reads all stored chunks of an
// array of variable-length text to find the longest value.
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

// A Store holds objects under slash-separated keys.
//
// An [Array] opens a key again once its cache has dropped the object, and fails
// if the size or the time has changed. It remembers those for its first 4,096
// objects; past that it relies on the store.
type Store interface {
	// Open returns the object at key. An error that wraps [io/fs.ErrNotExist]
	// means that there is none; any other is passed on to the reader.
	Open(key string) (Object, error)
}

// An Object is a stored value, such as a file. It needs no closing.
type Object interface {
	io.ReaderAt
	Size() int64
	// Name identifies the object in error messages.
	Name() string
	ModTime() time.Time
}

// adapter makes a [zarr.Objects] of a Store.
type adapter struct{ store Store }

func (a adapter) Open(key string) (zarr.Object, error) { return a.store.Open(key) }
