package tree

import (
	"iter"
	"path"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/views"
)

// maxNamesRead bounds the search in one directory.
const maxNamesRead = 2_000_000

// NearestPath returns the path below root that a mistyped one most likely
// means. It stops at a file, and at a directory that is empty or cannot be read.
func NearestPath(root views.Dir, typed string) (found string) {
	var node views.Node = root
	for name := range strings.SplitSeq(typed, "/") {
		dir, ok := node.(views.Dir)
		if !ok {
			break
		}
		child, err := Lookup(dir, name)
		if err != nil {
			name = nearest.Name(name, nearest.Shortlist(name, namesIn(dir)))
			if child, err = Lookup(dir, name); err != nil {
				break
			}
		}
		node, found = child, path.Join(found, name)
	}
	return found
}

// namesIn yields the first maxNamesRead names of dir, or none if it cannot be read.
func namesIn(dir views.Dir) iter.Seq[string] {
	return func(yield func(string) bool) {
		entries, err := Entries(dir)
		if err != nil {
			return
		}
		for i, entry := range entries {
			if i >= maxNamesRead || !yield(entry.Name) {
				return
			}
		}
	}
}
