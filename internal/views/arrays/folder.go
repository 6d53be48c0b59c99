package arrays

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// groupFolder returns the directory of the last group in lineage, which lists the
// groups from the root down.
func (h hierarchy) groupFolder(lineage []group) views.Dir {
	g := lineage[len(lineage)-1]
	return tree.Lazy(g.inputs().SourceTime(), func() (views.Dir, error) {
		l, err := h.list(lineage)
		if err != nil {
			return nil, err
		}
		return newGroupDir(g, l), nil
	})
}

// A loader returns the node of a directory entry.
type loader = func() (views.Node, error)

// entriesOf returns what a member adds to its group's directory, by suffix.
func (h hierarchy) entriesOf(lineage []group, n node) map[string]loader {
	switch n := n.(type) {
	case group:
		dir := h.groupFolder(append(slices.Clip(lineage), n))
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

// A groupDir is the directory of a group.
//
// If the storage failed for a member when the group was listed, its type is unknown,
// so it gets a position for each entry that it might have. Those names and the
// listing as a whole fail until the member can be read. The other members can still
// be reached by name.
type groupDir struct {
	listing    *listing
	time       time.Time
	attributes loader
	items      []groupItem
	positions  map[string]int
	// doubtful has the absent and the unreadable members, by name. Once the cause is
	// gone, they may have entries that the listing lacks.
	doubtful map[string]*member
	checked  atomic.Int64 // how many of the first items Len has checked

	mu     sync.Mutex // guards opened
	opened map[*member]func() (map[string]loader, error)
}

type groupItem struct {
	name, suffix string
	member       *member // nil for the group's attributes
}

func newGroupDir(g group, l *listing) *groupDir {
	names := l.fileNames()
	d := &groupDir{
		listing: l, time: g.inputs().SourceTime(), items: make([]groupItem, 0, len(names)+1), positions: make(map[string]int),
		doubtful: make(map[string]*member), opened: make(map[*member]func() (map[string]loader, error)),
	}
	if g.hasAttributes() {
		d.attributes = parallel.Once(attributesFile(g))
		d.add("", groupAttributes, nil)
	}
	for i, name := range names {
		m := &l.members[i]
		for _, suffix := range suffixes[m.state] {
			d.add(name, suffix, m)
		}
		if !m.isForm && (m.state == absent || m.state == unreadable) {
			d.doubtful[name] = m
		}
	}
	return d
}

func (d *groupDir) add(stem, suffix string, m *member) {
	name := stem + suffix
	d.positions[name] = len(d.items)
	d.items = append(d.items, groupItem{name, suffix, m})
}

// entries returns the entries of a member. It opens the member on first use.
func (d *groupDir) entries(m *member) (map[string]loader, error) {
	d.mu.Lock()
	if d.opened[m] == nil {
		d.opened[m] = parallel.Once(func() (map[string]loader, error) { return d.open(m) })
	}
	entries := d.opened[m]
	d.mu.Unlock()
	return entries()
}

func (d *groupDir) open(m *member) (map[string]loader, error) {
	l := d.listing
	if m.state != unreadable {
		n, err := l.load(m)
		standIn, isDamaged := n.(damaged)
		if !isDamaged {
			return l.entriesOf(l.lineage, n), err
		}
		if m.state != unanswered {
			return nil, standIn.cause
		}
	}
	return map[string]loader{arraySuffix: parallel.Once(func() (views.Node, error) {
		recovered, err := l.retry(m)
		if err != nil {
			return nil, err
		}
		return arrayFile(l.Log, recovered)
	})}, nil
}

func (d *groupDir) loader(i int) (loader, error) {
	item := d.items[i]
	if item.member == nil {
		return d.attributes, nil
	}
	entries, err := d.entries(item.member)
	if err == nil && entries[item.suffix] == nil {
		err = views.ErrNotFound
	}
	return entries[item.suffix], err
}

// check returns [views.ErrNotFound] for a vacant position.
func (d *groupDir) check(i int) (err error) {
	if m := d.items[i].member; m != nil && m.state == unanswered {
		_, err = d.loader(i)
	}
	return err
}

func (d *groupDir) ModTime() time.Time { return d.time }

func (d *groupDir) Len() (int, error) {
	for i := d.checked.Load(); int(i) < len(d.items); i = d.checked.Load() {
		if err := d.check(int(i)); err != nil && !errors.Is(err, views.ErrNotFound) {
			return 0, err
		}
		d.checked.CompareAndSwap(i, i+1)
	}
	return len(d.items), nil
}

func (d *groupDir) Entry(i int) (views.Entry, bool) {
	return views.Entry{Name: d.items[i].name, IsDir: d.items[i].suffix == ""}, d.check(i) == nil
}

func (d *groupDir) Find(name string) (int, error) {
	if i, ok := d.positions[name]; ok {
		return i, d.check(i)
	}
	for _, suffix := range append(slices.Clip(allSuffixes), decodedSuffix+arraySuffix) {
		stem, fits := strings.CutSuffix(name, suffix)
		if m := d.doubtful[stem]; fits && m != nil {
			if err := d.checkUnlisted(m, suffix); err != nil {
				return 0, err
			}
		}
	}
	return 0, views.ErrNotFound
}

// checkUnlisted returns a stale error if a member now has an entry with that suffix,
// which the listing lacks.
func (d *groupDir) checkUnlisted(m *member, suffix string) error {
	l := d.listing
	n, err := l.read(m)
	if err == nil && suffix == decodedSuffix+arraySuffix && l.forms == servedForms {
		suffix = arraySuffix
		n, err = l.formOf(l.decoder, m.name, n)
	}
	if now := stateOf(n); err == nil && now != unreadable && slices.Contains(suffixes[now], suffix) {
		return l.stale(m)
	}
	return err
}

func (d *groupDir) Child(i int) (views.Node, error) {
	m := d.items[i].member
	if m == nil || m.state != subgroup {
		return d.child(i)
	}
	// Load a subgroup only when it is entered, so that a stat takes no memory.
	return tree.Lazy(m.time, func() (views.Dir, error) {
		child, err := d.child(i)
		dir, _ := child.(views.Dir)
		return dir, err
	}), nil
}

func (d *groupDir) child(i int) (views.Node, error) {
	load, err := d.loader(i)
	if err != nil {
		return nil, err
	}
	return load()
}
