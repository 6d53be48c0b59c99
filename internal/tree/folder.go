package tree

import (
	"fmt"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// A Folder is a directory whose entries are listed in the order they were
// added. It must be complete before it is shared.
type Folder struct {
	// Version is what [SetVersion] returns for the folder. It is 0 unless the folder is a set.
	Version source.Digest

	modTime   time.Time
	items     []item
	positions map[string]int
	implicit  bool // it exists only to hold grafts
}

type item struct {
	views.Entry
	node views.Node
	load func() (views.Node, error) // if node is nil
}

// NewFolder returns an empty folder.
func NewFolder(modTime time.Time) *Folder {
	return &Folder{modTime: modTime, positions: make(map[string]int)}
}

// Add adds a node, and reports false if the name is taken.
func (f *Folder) Add(name string, node views.Node) bool {
	_, isDir := node.(views.Dir)
	return f.add(item{Entry: views.Entry{Name: name, IsDir: isDir}, node: node})
}

// AddFile adds a file whose size or time is costly to find. It calls load on
// first use, and again after a failure. It reports false if the name is taken.
func (f *Folder) AddFile(name string, load func() (views.File, error)) bool {
	return f.add(item{Entry: views.Entry{Name: name}, load: parallel.Once(func() (views.Node, error) { return load() })})
}

func (f *Folder) add(it item) bool {
	if _, taken := f.positions[it.Name]; taken {
		return false
	}
	f.positions[it.Name] = len(f.items)
	f.items = append(f.items, it)
	return true
}

// Graft adds a node at a path below f, making the folders on the way. It
// refuses a path that has been grafted already.
func (f *Folder) Graft(g Graft) error {
	if !f.graft(g.Path, g.Node) {
		return fmt.Errorf("/%s is already in the tree", g.Path)
	}
	return nil
}

func (f *Folder) graft(path string, node views.Node) bool {
	if f.implicit || f.modTime.IsZero() {
		f.modTime, f.implicit = source.Newest(f.modTime, node.ModTime()), true
	}
	name, rest, nested := strings.Cut(path, "/")
	i, taken := f.positions[name]
	if !taken {
		if !nested {
			return f.Add(name, node)
		}
		between := NewFolder(time.Time{})
		return f.Add(name, between) && between.graft(rest, node)
	}
	present, ok := f.items[i].node.(*Folder)
	if !ok || nested {
		return ok && present.graft(rest, node)
	}
	// An earlier, deeper graft made a folder where this one belongs.
	folder, ok := node.(*Folder)
	if !ok || !present.implicit {
		return false
	}
	for _, it := range present.items {
		if !folder.add(it) {
			return false
		}
	}
	f.items[i].node = folder
	return true
}

// ModTime implements [views.Dir].
func (f *Folder) ModTime() time.Time { return f.modTime }

// SetVersion returns f.Version. It is a getter; see the function [SetVersion].
func (f *Folder) SetVersion() source.Digest { return f.Version }

// Len implements [views.Dir].
func (f *Folder) Len() (int, error) { return len(f.items), nil }

// Entry implements [views.Dir].
func (f *Folder) Entry(i int) (views.Entry, bool) { return f.items[i].Entry, true }

// Find implements [views.Dir].
func (f *Folder) Find(name string) (int, error) {
	if i, ok := f.positions[name]; ok {
		return i, nil
	}
	return 0, views.ErrNotFound
}

// Child implements [views.Dir].
func (f *Folder) Child(i int) (views.Node, error) {
	if it := f.items[i]; it.node != nil {
		return it.node, nil
	}
	return f.items[i].load()
}
