package tree

import (
	"strconv"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/views"
)

// RowNames gives the rows of a table distinct file names, after their ids. The
// zero value is empty.
type RowNames struct {
	names     []string
	positions map[string]int
}

// Add names the next entry after its id, and reports whether that name was free. If it was
// not, Add appends "~" and the row number, and then more "~" until the name is free.
func (n *RowNames) Add(id string, row int) (own bool) {
	if n.positions == nil {
		n.positions = make(map[string]int)
	}
	taken := func(name string) bool { _, ok := n.positions[name]; return ok }
	name := filename.Of(id)
	own = !taken(name)
	if !own {
		name = filename.Free(name+"~"+strconv.Itoa(row), taken)
	}
	n.positions[name] = len(n.names)
	n.names = append(n.names, name)
	return own
}

// Series returns the directory of the entries. With an extension they are
// files, and without one directories.
func (n *RowNames) Series(modTime time.Time, extension string, node func(i int) (views.Node, error)) *Series {
	return &Series{
		Time: modTime, Count: len(n.names), OfDirs: extension == "", Node: node,
		Name: func(i int) string { return n.names[i] + extension },
		Position: func(name string) (int, bool) {
			i, ok := n.positions[strings.TrimSuffix(name, extension)]
			return i, ok
		},
	}
}
