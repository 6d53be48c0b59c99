// Package hdf5 reads HDF5 files, following version 3 of the file format
// specification. Values come out as h5py gives them, but little-endian.
//
// Nothing is read before it is needed, and everything is safe for concurrent
// use. An error names the file and the object. It matches
// [errors.ErrUnsupported] if the file may be sound but uses a feature that this
// reader lacks; any other error is damage.
package hdf5

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// ErrNotHDF5 means that a file has no HDF5 signature.
var ErrNotHDF5 = errors.New("not an HDF5 file")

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
	root, extension         int64

	pages, groups, collections cache.Owner
}

const (
	signature      = "\x89HDF\r\n\x1a\n"
	minUserBlock   = 512
	maxSuperblock  = 128
	openForWriting = 1<<0 | 1<<2 // plainly, or for a single writer with many readers
)

// Open returns the root group of source, which needs no closing. Metadata and
// chunks are kept in c.
func Open(source Source, c *cache.Cache) (*Object, error) {
	f := &file{source: source, cache: c, pages: cache.NewOwner(), groups: cache.NewOwner(), collections: cache.NewOwner()}
	for ; f.base+int64(len(signature)) <= source.Size(); f.base = max(2*f.base, minUserBlock) {
		start, err := f.read(0, min(maxSuperblock, f.size()))
		if err != nil {
			return nil, err
		}
		if string(start[:len(signature)]) == signature {
			if err := f.parseSuperblock(start); err != nil {
				return nil, fmt.Errorf("%s: %w", source.Name(), err)
			}
			return f.object(f.root, "/")
		}
	}
	return nil, fmt.Errorf("%s: %w", source.Name(), ErrNotHDF5)
}

// size returns the number of bytes that addresses can reach.
func (f *file) size() int64 { return f.source.Size() - f.base }

func (f *file) parseSuperblock(data []byte) error {
	c := f.cursor("superblock", data)
	c.skip(len(signature))
	version := c.byte()
	if version > 3 {
		return unsupportedf("superblock version %d", version)
	}
	if version < 2 {
		c.skip(4) // versions of other structures
	}
	f.addressSize, f.lengthSize = c.byte(), c.byte()
	if known := []int{2, 4, 8}; c.err == nil && (!slices.Contains(known, f.addressSize) || !slices.Contains(known, f.lengthSize)) {
		return unsupportedf("addresses of %d bytes with lengths of %d", f.addressSize, f.lengthSize)
	}
	flags := c.byte()
	if version < 2 {
		c.skip(8 + 4*version) // widths of B-trees, and unused flags
	}
	base, extension, end := c.address(), c.address(), c.address()
	if version < 2 {
		extension = undefined
		c.skip(f.addressSize + f.lengthSize) // the driver's block, and the root's name
	}
	f.root, f.extension = c.address(), extension
	if version >= 2 {
		c.checksum()
	}
	switch {
	case c.err != nil:
		return c.err
	case version == 3 && flags&openForWriting != 0:
		return errors.New("is open for writing, or its writer died (`h5clear -s` clears the mark)")
	case end-base > f.size():
		return fmt.Errorf("is truncated: has %d bytes of %d", f.source.Size(), f.base+end-base)
	}
	return nil
}

// An unsupportedError names a feature that this reader lacks.
type unsupportedError string

func (e unsupportedError) Error() string      { return "unsupported: " + string(e) }
func (unsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }

func unsupportedf(format string, args ...any) error {
	return unsupportedError(fmt.Sprintf(format, args...))
}
