package zarrv3

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
)

// Options adjust [OpenDir]. The zero value has the defaults.
type Options struct {
	// CacheSize is how many bytes of decoded data the array may keep. With 0, it
	// shares one cache of 256 MiB with all other such arrays.
	CacheSize int64
}

// OpenDir opens the array in a folder: the one that has its zarr.json or .zarray.
//
// It first records the versions of the array's files. Reads give the array as
// it was at that moment, or fail; they never mix old and new chunks. The array
// holds descriptors and memory until [Array.Close] is called or ctx is done.
func OpenDir(ctx context.Context, dir string, opts Options) (*Array, error) {
	if opts.CacheSize < 0 {
		return nil, fmt.Errorf("zarrv3: the cache size %d is negative", opts.CacheSize)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := sharedCache
	if opts.CacheSize > 0 {
		c = cache.New(opts.CacheSize)
	}
	const descriptors = 32 // few, since a program may open many arrays
	ctx, cancel := context.WithCancelCause(ctx)
	files := source.New(ctx, local.New(dir, descriptors), c)
	free := sync.OnceFunc(func() {
		cancel(source.ErrClosed)
		files.CloseIdle()
		if c != sharedCache {
			c.Close()
		}
	})
	context.AfterFunc(ctx, free)
	a, err := openFolder(files.Root())
	if err != nil {
		free()
		return nil, err
	}
	a.free = free
	return a, nil
}

// Close frees the descriptors of an array from [OpenDir], and its cache unless
// that is shared. Afterwards, reads that need its files fail with
// [io/fs.ErrClosed]. An array from [Open] needs no closing.
func (a *Array) Close() error {
	if a.free != nil {
		a.free()
	}
	return nil
}

func openFolder(dir source.Path) (*Array, error) {
	// A group has no chunks of its own, and may be far too large to record.
	if node, err := Describe(StoreOf(dir.OpenAt), ""); err != nil {
		return nil, err
	} else if !node.IsArray {
		return nil, fmt.Errorf("%s: %w", dir, errGroup)
	}
	snapshot, err := source.TakeSnapshot(dir, source.MaxSnapshotFiles)
	if err != nil {
		return nil, err
	}
	return Open(StoreOfSnapshot(snapshot), "", dir.Cache())
}

// StoreOf returns the Store whose objects come from open. It is for shardfs
// itself; other programs use [OpenDir], or implement [Store].
func StoreOf(open func(key string) (*source.File, error)) Store { return sourceStore(open) }

type sourceStore func(key string) (*source.File, error)

func (open sourceStore) Open(key string) (Object, error) {
	file, err := open(key)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// StoreOfSnapshot is like [StoreOf] for the folder of one array. Its keys are
// known, so finding the width of text need not try those of absent chunks.
func StoreOfSnapshot(snapshot *source.FolderSnapshot) Store {
	return snapshotStore{snapshot.Open, snapshot}
}

type snapshotStore struct {
	sourceStore
	snapshot *source.FolderSnapshot
}

// listKeys returns the keys of a store, and whether those are all of them.
func listKeys(store Store) (keys []string, complete bool) {
	if s, ok := store.(snapshotStore); ok {
		return s.snapshot.Keys, !s.snapshot.Partial
	}
	return nil, false
}

// versionOf goes by the size and the time of an object from another kind of Store.
func versionOf(object Object) source.Version {
	if file, ok := object.(*source.File); ok {
		return file.Info().Version
	}
	return source.TagVersion(fmt.Sprint(object.Size(), object.ModTime().UnixNano()))
}

// inputsOf returns those of what is read from an object.
func inputsOf(object Object) source.Inputs {
	if file, ok := object.(interface{ Inputs() source.Inputs }); ok {
		return file.Inputs()
	}
	return source.Info{Size: object.Size(), ModTime: object.ModTime(), Version: versionOf(object)}.Inputs()
}
