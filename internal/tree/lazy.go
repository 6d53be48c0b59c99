package tree

import (
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// Lazy returns a directory whose content is loaded when it is first entered.
func Lazy(modTime time.Time, load func() (views.Dir, error)) views.Dir {
	return &lazyDir{modTime: modTime, load: parallel.Once(load)}
}

type lazyDir struct {
	modTime time.Time
	load    func() (views.Dir, error)
}

func (d *lazyDir) ModTime() time.Time { return d.modTime }

func (d *lazyDir) SetVersion() source.Digest {
	dir, err := d.load()
	if err != nil {
		return 0
	}
	return SetVersion(dir)
}

func (d *lazyDir) Len() (int, error) {
	dir, err := d.load()
	if err != nil {
		return 0, err
	}
	return dir.Len()
}

func (d *lazyDir) Entry(i int) (views.Entry, bool) {
	dir, err := d.load()
	if err != nil {
		return views.Entry{}, false
	}
	return dir.Entry(i)
}

func (d *lazyDir) Find(name string) (int, error) {
	dir, err := d.load()
	if err != nil {
		return 0, err
	}
	return dir.Find(name)
}

func (d *lazyDir) Child(i int) (views.Node, error) {
	dir, err := d.load()
	if err != nil {
		return nil, err
	}
	return dir.Child(i)
}

// A Series is a directory of many entries of one kind, which are computed from
// their positions rather than stored.
type Series struct {
	Time     time.Time
	Version  source.Digest // what [SetVersion] returns
	Count    int
	OfDirs   bool
	Name     func(i int) string
	Position func(name string) (i int, ok bool)
	Node     func(i int) (views.Node, error)
}

// ModTime implements [views.Dir].
func (s *Series) ModTime() time.Time { return s.Time }

// SetVersion returns s.Version. It is a getter; see the function [SetVersion].
func (s *Series) SetVersion() source.Digest { return s.Version }

// Len implements [views.Dir].
func (s *Series) Len() (int, error) { return s.Count, nil }

// Entry implements [views.Dir].
func (s *Series) Entry(i int) (views.Entry, bool) {
	return views.Entry{Name: s.Name(i), IsDir: s.OfDirs}, true
}

// Find implements [views.Dir]. It checks that the result of Position is in range and has
// exactly this name, so Position need not.
func (s *Series) Find(name string) (int, error) {
	if i, ok := s.Position(name); ok && i >= 0 && i < s.Count && s.Name(i) == name {
		return i, nil
	}
	return 0, views.ErrNotFound
}

// Child implements [views.Dir].
func (s *Series) Child(i int) (views.Node, error) { return s.Node(i) }
