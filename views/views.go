// Package views defines the read-only tree that shardfs serves. A view is the
// part of the tree that one source adds.
//
// A tree is made of nodes, each a [File] or a [Dir]. The entries of a directory
// have positions, which count from 0. A node never changes, so taking in a
// changed source means building a new tree. Nodes are made on demand and are
// cheap to drop, so a tree of 200 million files costs nothing until it is
// walked. Every method is safe for concurrent use.
//
// An error names the source file and the cause. A failure of the disk or server
// is not cached, so the same call may succeed later.
package views

import (
	"errors"
	"io"
	"time"
)

// ErrNotFound means that a directory has no such entry. It is distinct from
// io/fs.ErrNotExist, so that a lost source file can never pass for a file
// that the tree does not have.
var ErrNotFound = errors.New("no such file or directory")

// A Node is a [File] or a [Dir].
type Node interface {
	// ModTime returns a time that changes when the content does. It is that of the newest
	// source file, or an earlier one if the node also depends on options or on a set of files.
	ModTime() time.Time
}

// A File is a regular file.
type File interface {
	Node
	// Size returns the exact length of the file in bytes.
	Size() int64
	// Open returns a handle for reading, which the caller must close.
	Open() (Handle, error)
}

// A Handle is an open file. It may decode data ahead of its reader until it is closed. A
// second Close does no harm, though it may return an error.
type Handle interface {
	io.ReaderAt
	io.Closer
}

// A Dir is a directory. Its entries have fixed positions from 0 to Len-1. A position may
// be vacant, so that a directory can find one entry without finding out which of the
// others exist.
type Dir interface {
	Node
	// Len returns the number of positions, including vacant ones. Entry and Child may be
	// called only after Len or Find has succeeded.
	Len() (int, error)
	// Entry returns the name and type at position i, or false if that is vacant. It should
	// be cheap, and cannot fail: if the directory cannot tell which entries it has, Len
	// returns the error. A damaged entry is still listed, and fails in Child or when it is
	// read.
	Entry(i int) (entry Entry, ok bool)
	// Find returns the position of name, or ErrNotFound.
	Find(name string) (int, error)
	// Child returns the node at position i, or ErrNotFound if it is vacant.
	Child(i int) (Node, error)
}

// An Entry is the name and type of a node, as a directory lists it.
type Entry struct {
	Name  string
	IsDir bool
}
