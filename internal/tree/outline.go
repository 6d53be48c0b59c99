package tree

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// An Outline lists the entries that many similar directories may have, such as all
// calculations of a layout. F describes how to make one file.
type Outline[F any] struct{ Slots []Slot[F] }

// A Slot is a file of an [Outline], or a folder of them.
type Slot[F any] struct {
	Name   string
	File   F
	Folder *Outline[F] // nil for a file
}

// Entry returns the slot as a directory lists it.
func (s *Slot[F]) Entry() views.Entry { return views.Entry{Name: s.Name, IsDir: s.Folder != nil} }

// Files yields the slot's file, or all those below its folder.
func (s *Slot[F]) Files(yield func(*F) bool) {
	if s.Folder == nil {
		yield(&s.File)
	} else {
		s.Folder.Files(yield)
	}
}

// Files yields all files at any depth, in the order of a listing.
func (o *Outline[F]) Files(yield func(*F) bool) {
	for i := range o.Slots {
		for file := range o.Slots[i].Files {
			if !yield(file) {
				return
			}
		}
	}
}

// Find is [views.Dir.Find].
func (o *Outline[F]) Find(name string) (int, error) {
	if i := slices.IndexFunc(o.Slots, func(s Slot[F]) bool { return s.Name == name }); i >= 0 {
		return i, nil
	}
	return 0, views.ErrNotFound
}

// At returns the file at a path, or nil.
func (o *Outline[F]) At(path string) *F {
	name, rest, nested := strings.Cut(path, "/")
	switch i, err := o.Find(name); {
	case err != nil || nested != (o.Slots[i].Folder != nil):
		return nil
	case nested:
		return o.Slots[i].Folder.At(rest)
	default:
		return &o.Slots[i].File
	}
}

// Add adds a file, and the folders on its path. If the name of the file or of a folder
// clashes with another entry, "~" is appended to it.
func (o *Outline[F]) Add(path string, file F) {
	name, rest, nested := strings.Cut(path, "/")
	name = filename.Free(name, func(name string) bool {
		i, err := o.Find(name)
		return err == nil && (!nested || o.Slots[i].Folder == nil)
	})
	if !nested {
		o.Slots = append(o.Slots, Slot[F]{Name: name, File: file})
		return
	}
	i, err := o.Find(name)
	if err != nil {
		i, o.Slots = len(o.Slots), append(o.Slots, Slot[F]{Name: name, Folder: &Outline[F]{}})
	}
	o.Slots[i].Folder.Add(rest, file)
}

// A Presence records which slots of an outline one directory has. The directory's Len should
// call [Presence.Load], because Len can return an error if the source is unavailable, and
// Entry cannot.
type Presence struct{ listed atomic.Pointer[[]bool] }

// Load calls isPresent for each of count slots, on up to workers goroutines, and keeps the
// answers. After it has succeeded once, it does nothing.
func (p *Presence) Load(count, workers int, isPresent func(i int) (bool, error)) error {
	if p.listed.Load() != nil {
		return nil
	}
	listed := make([]bool, count)
	err := parallel.For(count, workers, func(i int) (err error) {
		listed[i], err = p.Has(i, isPresent)
		return err
	})
	if err == nil {
		p.listed.Store(&listed)
	}
	return err
}

// Has reports whether slot i is present, from the loaded answers or else from isPresent. A
// damaged entry counts as present, so that opening it fails and it does not silently go
// missing. Only temporary errors are returned.
func (p *Presence) Has(i int, isPresent func(i int) (bool, error)) (bool, error) {
	if listed := p.listed.Load(); listed != nil {
		return (*listed)[i], nil
	}
	present, err := isPresent(i)
	if source.IsTemporary(err) {
		return true, err
	}
	return present || err != nil, nil
}
