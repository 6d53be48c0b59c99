package csh

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/onefile"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
)

var datasetNames = []string{coordsName, elementsName, fockName}

// peekedMembers is how many members of a group are read to tell whether it is a
// calculation.
const peekedMembers = 16

// peek returns a group with only its first members, and their names. Reading all
// would be slow: a top-level group may have thousands, each on a different page.
func peek(o *hdf5.Object) (*hdf5.Object, []string, error) {
	part, err := o.Glance(peekedMembers)
	if err != nil {
		return nil, nil, err
	}
	names, err := part.Names()
	return part, names, err
}

// Is reports whether one of the first groups of a file is a calculation. It looks at
// only a few, since it is called for every HDF5 file.
func Is(root *hdf5.Object) (bool, error) {
	budget := 64
	var search func(whole *hdf5.Object) (bool, error)
	search = func(whole *hdf5.Object) (bool, error) {
		o, names, err := peek(whole)
		if whole != root && countDatasets(names) == len(datasetNames) {
			return true, nil
		}
		for i := 0; i < min(len(names), peekedMembers) && budget > 0 && !source.IsTemporary(err); i++ {
			budget--
			var child *hdf5.Object
			child, err = o.Get(names[i])
			if err != nil || child.Kind != hdf5.Group {
				continue
			}
			if is, err := search(child); is || err != nil {
				return is, err
			}
		}
		if source.IsTemporary(err) { // other errors are reported by the view of the file's arrays
			return false, err
		}
		return false, nil
	}
	return search(root)
}

func countDatasets(names []string) (count int) {
	for _, name := range datasetNames {
		if _, found := slices.BinarySearch(names, name); found {
			count++
		}
	}
	return count
}

// maxLinks bounds a walk. A group that several others link to is visited once for
// each link, so even a small file can make a very long walk.
const maxLinks = 1 << 22

// A group is an HDF5 group, with the names of its members.
type group struct {
	*hdf5.Object
	parent *group
	path   string
	names  []string // in a top-level group, only the first few until it is walked
}

// isCalculation reports whether g is a calculation. A half-written one counts, so
// that reading it reports what is missing.
func (g *group) isCalculation() bool {
	count := countDatasets(g.names)
	return g.parent != nil && (count > 1 || count == len(g.names) && (count == 1 || nameEnding.MatchString(g.path)))
}

func (g *group) member() onefile.Member {
	return onefile.Member{Key: int64(g.Reference()), Path: g.path}
}

// isWithin reports whether an object is g or a group above it.
func (g *group) isWithin(o *hdf5.Object) bool {
	return g != nil && (g.Reference() == o.Reference() || g.parent.isWithin(o))
}

// A walker finds groups, one level at a time.
type walker struct {
	file       *onefile.File
	links      int
	hasLeftOut atomic.Bool
}

// walk returns the calculations in and below some groups, in the order of their paths.
func (w *walker) walk(tops []*group) (members []onefile.Member, err error) {
	level := make([]*group, len(tops))
	for i, top := range tops {
		level[i] = new(*top)
		if level[i].names, err = top.Names(); err != nil {
			return nil, err
		}
	}
	for depth := 0; len(level) > 0; depth++ {
		if depth == calc.MaxDepth {
			return nil, fmt.Errorf("%s: is nested too deeply: the limit is %d groups", level[0], calc.MaxDepth)
		}
		for _, g := range level {
			if g.isCalculation() {
				members = append(members, g.member())
			}
		}
		if level, err = w.children(level); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(members, func(a, b onefile.Member) int {
		return slices.Compare(strings.Split(a.Path, "/"), strings.Split(b.Path, "/"))
	})
	return members, nil
}

// children returns the groups directly inside those of level. It skips links to an
// ancestor, which add no data.
func (w *walker) children(level []*group) ([]*group, error) {
	var children []*group
	for _, parent := range level {
		for _, name := range parent.names {
			if !parent.isCalculation() || !slices.Contains(datasetNames, name) {
				children = append(children, &group{parent: parent, path: path.Join(parent.path, name)})
			}
		}
		if w.links+len(children) > maxLinks {
			return nil, fmt.Errorf("%s: is over the limit of %d groups and datasets in one top group", parent, maxLinks)
		}
	}
	w.links += len(children)
	bar := progress.New("listing", "groups", int64(len(children)))
	defer bar.Finish()
	err := parallel.For(len(children), w.file.At.Cache().Work.Workers(), func(i int) error {
		defer bar.Add(1)
		child := children[i]
		object, err := child.parent.Get(path.Base(child.path))
		if err == nil && object.Kind == hdf5.Group && !child.parent.isWithin(object) {
			if child.parent.parent == nil {
				_, child.names, err = peek(object)
			} else {
				child.names, err = object.Names()
			}
			if err == nil {
				child.Object = object
			}
		}
		if err == nil {
			return nil
		}
		w.hasLeftOut.Store(true)
		return w.file.Store.Log.LeaveOut("what may be calculations", err)
	})
	return slices.DeleteFunc(children, func(g *group) bool { return g.Object == nil }), err
}
