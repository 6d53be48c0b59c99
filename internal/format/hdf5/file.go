// Package hdf5 reads HDF5 files, following version 3 of the file format
// specification. Values come out as h5py gives them, but little-endian.
//
// Nothing is read before it is needed, and everything is safe for concurrent
// use. An error names the file and the object, and is of one of three kinds. It
// wraps the error of the [Source] if a read failed, and is then not remembered.
// It matches [errors.ErrUnsupported] if the file may be sound but uses a feature
// that this reader lacks. Any other error means that the file is damaged.
package hdf5

import (
	"fmt"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// A Source is the bytes of a file.
type Source interface {
	io.ReaderAt
	Name() string
	Size() int64
}

type file struct {
	source Source
	cache  *cache.Cache

	base                    int64 // where addresses count from: the end of the user block
	addressSize, lengthSize int
	superblock              superblock

	pages, groups, collections, paths cache.Owner
}

const (
	signature     = "\x89HDF\r\n\x1a\n"
	minUserBlock  = 512
	maxSuperblock = 128
)

// Open returns the root group of source, which needs no closing. Metadata and
// chunks are kept in c.
func Open(source Source, c *cache.Cache) (*Object, error) {
	f := &file{
		source: source, cache: c,
		pages: cache.NewOwner(), groups: cache.NewOwner(), collections: cache.NewOwner(), paths: cache.NewOwner(),
	}
	start, err := f.findSuperblock()
	if err == nil {
		f.superblock, err = f.parseSuperblock(start)
	}
	if err == nil {
		err = f.checkWhole()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Name(), err)
	}
	return f.object(f.superblock.root, "/")
}

// findSuperblock sets f.base and returns the bytes there. The superblock is at
// the start of the file, or after a user block whose size is a power of two.
func (f *file) findSuperblock() ([]byte, error) {
	for ; f.size() >= int64(len(signature)); f.base = max(2*f.base, minUserBlock) {
		start, err := f.read(0, min(maxSuperblock, f.size()))
		if err != nil || string(start[:len(signature)]) == signature {
			return start, err
		}
	}
	return nil, f.whyNotHDF5()
}

// size returns the number of bytes that addresses can reach.
func (f *file) size() int64 { return f.source.Size() - f.base }
