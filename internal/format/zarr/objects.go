// Package zarr reads ranges of Zarr arrays, of format 3 or 2.
//
// Zarr cuts an array into chunks, which are boxes of one shape, and passes each through
// a list of codecs, such as a compressor. The results are kept as objects, which on a
// disk are files, and which this package opens through [Objects]. An object holds one
// chunk, or many behind an index; Zarr calls the latter a shard, and this package a
// chunk pack. A chunk that is not stored reads as the array's fill value. A flat index
// counts elements in C order, in which the last axis varies fastest.
//
// The package reads and decodes as little as the format allows: one chunk of a pack, one
// block of a Blosc frame, and only the wanted bytes of a chunk that is not compressed.
// Whatever the format can reveal about damage is checked, and an error names the object
// and the cause. It wraps [errors.ErrUnsupported] if the array may be sound, but has a
// type, codec or extension that is not read.
package zarr

import (
	"errors"
	"io"
	"time"
)

// errUnsupported matches [errors.ErrUnsupported]. Its text, "not supported", can end a sentence.
var errUnsupported error = unsupportedError{}

type unsupportedError struct{}

func (unsupportedError) Error() string { return "not supported" }
func (unsupportedError) Unwrap() error { return errors.ErrUnsupported }

// Objects opens stored objects by their slash-separated keys. Zarr's specification calls
// this a store.
//
// An [Array] opens a key again once its cache has dropped the object, and fails if the
// size or the time has changed. It remembers those for its first 4,096 objects. Beyond
// that, only the implementation of Objects can detect a change.
type Objects interface {
	// Open returns the object at key. An error that wraps [io/fs.ErrNotExist]
	// means that there is none; any other is passed on to the reader.
	Open(key string) (Object, error)
}

// An Object is a stored value. It needs no closing.
type Object interface {
	io.ReaderAt
	Size() int64
	// Name identifies the object in error messages.
	Name() string
	ModTime() time.Time
}

// join returns the key of name below path, which may be empty.
func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "/" + name
}
