package arrays

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// groupFolder returns the directory of the last group in a line of ancestors.
func (h hierarchy) groupFolder(line []group) views.Dir {
	g := line[len(line)-1]
	return tree.Lazy(g.inputs().SourceTime(), func() (views.Dir, error) {
		found, err := h.namedMembers(line)
		if err != nil {
			return nil, err
		}
		dir := &groupDir{time: g.inputs().SourceTime(), positions: make(map[string]int)}
		if g.hasAttributes() {
			attributes := map[string]loader{groupAttributes: parallel.Once(attributesFile(g))}
			dir.add("", groupAttributes, func() (map[string]loader, error) { return attributes, nil })
		}
		for _, m := range found {
			entries := parallel.Once(func() (map[string]loader, error) {
				n, err := m.load()
				return h.entriesOf(line, n), err
			})
			for _, suffix := range m.suffixes {
				dir.add(m.name, suffix, entries)
			}
		}
		return dir, nil
	})
}

// A loader returns the node of a directory entry.
type loader = func() (views.Node, error)

// entriesOf returns what a member adds to its group's directory, by suffix.
func (h hierarchy) entriesOf(line []group, n node) map[string]loader {
	switch n := n.(type) {
	case group:
		dir := h.groupFolder(append(slices.Clip(line), n))
		return map[string]loader{"": func() (views.Node, error) { return dir, nil }}
	case dataset:
		entries := map[string]loader{arraySuffix: parallel.Once(func() (views.Node, error) { return arrayFile(h.Log, n) })}
		if n.hasAttributes() {
			entries[attributesSuffix] = parallel.Once(attributesFile(n))
		}
		return entries
	}
	return nil
}

func attributesFile(n node) loader {
	return func() (views.Node, error) {
		document, inputs, err := n.attributes()
		if err != nil {
			return nil, err
		}
		return tree.BytesFile(document, inputs), nil
	}
}

// allSuffixes are those of a group, of an array and of an array's attributes.
var allSuffixes = []string{"", arraySuffix, attributesSuffix}

// A namedMember has its name in the tree, and the suffixes that may follow it.
type namedMember struct {
	member
	suffixes []string
}

// namedMembers is members with their names in the tree. Where names would clash,
// the later member gets a "~".
func (h hierarchy) namedMembers(line []group) ([]namedMember, error) {
	found, err := h.members(line)
	named, taken := make([]namedMember, len(found)), map[string]bool{groupAttributes: line[len(line)-1].hasAttributes()}
	for i, m := range found {
		suffixes := allSuffixes
		switch n := m.node.(type) {
		case group:
			suffixes = allSuffixes[:1]
		case dataset:
			if suffixes = allSuffixes[1:]; !n.hasAttributes() {
				suffixes = suffixes[:1]
			}
		}
		own := filename.Of(m.name)
		m.name = filename.Free(own, func(name string) bool {
			return slices.ContainsFunc(suffixes, func(suffix string) bool { return taken[name+suffix] })
		})
		if m.name != own {
			h.Warn("renamed, since its name is taken", "group", line[len(line)-1].origin(), "name", m.name+suffixes[0])
		}
		for _, suffix := range suffixes {
			taken[m.name+suffix] = true
		}
		named[i] = namedMember{m, suffixes}
	}
	return named, err
}

// A groupDir is the directory of a group. A member that could not be read when
// the group was entered has a position for each entry that it might have. Its
// names and the whole listing then fail until it can be read, but the other
// members can be reached by their names.
type groupDir struct {
	time      time.Time
	items     []groupItem
	positions map[string]int
	settled   atomic.Int64 // so many of the first items are known to be readable
}

type groupItem struct {
	name, suffix string
	entries      func() (map[string]loader, error) // of its member
}

func (d *groupDir) add(stem, suffix string, entries func() (map[string]loader, error)) {
	d.positions[stem+suffix] = len(d.items)
	d.items = append(d.items, groupItem{stem + suffix, suffix, entries})
}

func (d *groupDir) loader(i int) (loader, error) {
	entries, err := d.items[i].entries()
	if err == nil && entries[d.items[i].suffix] == nil {
		err = views.ErrNotFound
	}
	return entries[d.items[i].suffix], err
}

func (d *groupDir) ModTime() time.Time { return d.time }

func (d *groupDir) Len() (int, error) {
	for i := d.settled.Load(); int(i) < len(d.items); i = d.settled.Load() {
		if _, err := d.loader(int(i)); err != nil && !errors.Is(err, views.ErrNotFound) {
			return 0, err
		}
		d.settled.CompareAndSwap(i, i+1)
	}
	return len(d.items), nil
}

func (d *groupDir) Entry(i int) (views.Entry, bool) {
	_, err := d.loader(i)
	item := d.items[i]
	return views.Entry{Name: item.name, IsDir: item.suffix == ""}, err == nil
}

func (d *groupDir) Find(name string) (int, error) {
	i, ok := d.positions[name]
	if !ok {
		return 0, views.ErrNotFound
	}
	_, err := d.loader(i)
	return i, err
}

func (d *groupDir) Child(i int) (views.Node, error) {
	load, err := d.loader(i)
	if err != nil {
		return nil, err
	}
	return load()
}
