// Package tree has the parts that views build their trees from, and the ways
// to walk a tree without FUSE.
package tree

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// A View is what one source adds to the tree.
type View struct {
	Grafts []Graft
	// Summarise describes the source for `shardfs info`. It may read metadata,
	// but no bulk data.
	Summarise func() ([]Summary, error)
	// Scan, if set, enters every lazily loaded directory that could leave something out, so that
	// those omissions are reported.
	Scan func() error
}

// Move changes the path of graft i, and of the summaries that have the same path.
func (v *View) Move(i int, to string) {
	from, summarise := v.Grafts[i].Path, v.Summarise
	v.Grafts[i].Path = to
	v.Summarise = func() ([]Summary, error) {
		summaries, err := summarise()
		for k := range summaries {
			if summaries[k].Path == from {
				summaries[k].Path = to
			}
		}
		return summaries, err
	}
}

// A Graft is a node and its slash-separated path from the root.
type Graft struct {
	Path string
	Node views.Node
}

// A Summary describes one part of a source, such as a dataset or an array.
type Summary struct {
	Path string // in the tree
	// Source is its source, in a view that merges several. A path would not do, since
	// one store may be given twice under different names.
	Source *source.Source
	Facts  []Fact
}

// A Fact is a named value: text, a number, a shape, or one of the types below.
// Its name is a key of `info --json`, in snake_case.
type Fact struct {
	Name  string
	Value any
}

type (
	// A Size is a number of bytes.
	Size int64
	// A Share is a fraction from 0 to 1.
	Share float64
	// A Histogram counts values in ascending bins.
	Histogram []Bin
	// Counts say how often each value of a column occurs, the most frequent first.
	Counts []Count
	// Names list files or columns.
	Names []string
)

// A Count is the number of calculations that have a value. An empty Value stands for
// those that have none, and comes last.
type Count struct {
	Value string
	Count int64
}

// A Bin counts the values from Min to Max, inclusive.
type Bin struct{ Min, Max, Count int64 }

// A Bound directory stands for one record of a source, which Origin identifies. If a refresh
// puts a directory with another origin at its path, a process that still has the old one
// open gets ESTALE, and not another record's files.
type Bound interface {
	views.Dir
	Origin() string
}

// A Keyed directory can look up a subdirectory by name without finding its position, which
// would need a list of all entries.
type Keyed interface {
	views.Dir
	// Subdir returns the named subdirectory, or [errors.ErrUnsupported] if the caller should use
	// Find instead.
	Subdir(name string) (views.Node, error)
}

// Subdir is [Keyed.Subdir] for any directory.
func Subdir(dir views.Dir, name string) (views.Node, error) {
	if keyed, ok := dir.(Keyed); ok {
		return keyed.Subdir(name)
	}
	return nil, errors.ErrUnsupported
}

// Lookup returns the child of dir that has the given name.
func Lookup(dir views.Dir, name string) (views.Node, error) {
	if node, err := Subdir(dir, name); !errors.Is(err, errors.ErrUnsupported) {
		return node, err
	}
	i, err := dir.Find(name)
	if err != nil {
		return nil, err
	}
	return dir.Child(i)
}

// Resolve returns the node at a slash-separated path below root.
func Resolve(root views.Dir, path string) (views.Node, error) {
	var node views.Node = root
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		dir, ok := node.(views.Dir)
		if !ok {
			return nil, fmt.Errorf("%s: %w", path, views.ErrNotFound)
		}
		var err error
		if node, err = Lookup(dir, name); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return node, nil
}

// Entries returns the positions and entries of dir, without the vacant ones.
func Entries(dir views.Dir) (iter.Seq2[int, views.Entry], error) {
	n, err := dir.Len()
	return func(yield func(int, views.Entry) bool) {
		for i := range n {
			if entry, ok := dir.Entry(i); ok && !yield(i, entry) {
				return
			}
		}
	}, err
}
