// Package arrays serves every array of a Zarr hierarchy or an HDF5 file as a
// .npy file, with its attributes in a .json file beside it.
package arrays

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

const (
	top              = "arrays/"
	arraySuffix      = ".npy"
	groupAttributes  = "attrs.json"
	attributesSuffix = "." + groupAttributes
)

// Open returns the view of the Zarr array, Zarr group, folder of them or HDF5
// file at path, or [tree.ErrUnrecognised]. A group is read when it is entered.
func Open(env *source.Env, name, path string) (*tree.View, error) {
	root, err := openRoot(env, path)
	if errors.Is(err, errors.ErrUnsupported) {
		logLeftOut(env, err)
		return &tree.View{Summarise: func() ([]tree.Summary, error) { return nil, nil }}, nil
	}
	if err != nil {
		return nil, err
	}
	place := top + name
	view := &tree.View{Summarise: func() ([]tree.Summary, error) { return summarise(env, place, root) }}
	if g, isGroup := root.(group); isGroup {
		view.Grafts = []tree.Graft{{Path: place, Node: folder(env, []group{g})}}
		return view, nil
	}
	for _, f := range filesOf(env, root.(dataset)) {
		file, err := f.load()
		if err != nil {
			return nil, err
		}
		view.Grafts = append(view.Grafts, tree.Graft{Path: place + f.suffix, Node: file})
	}
	return view, nil
}

// folder returns the directory of the last group in a line of ancestors.
func folder(env *source.Env, line []group) views.Dir {
	g := line[len(line)-1]
	return tree.Lazy(g.modTime(), func() (views.Dir, error) {
		found, err := namedMembers(env, line)
		if err != nil {
			return nil, err
		}
		dir := tree.NewFolder(g.modTime())
		if g.hasAttributes() {
			dir.AddFile(groupAttributes, attributesFile(g))
		}
		for _, m := range found {
			switch n := m.node.(type) {
			case group:
				dir.Add(m.name, folder(env, append(slices.Clip(line), n)))
			case dataset:
				for _, f := range filesOf(env, n) {
					dir.AddFile(m.name+f.suffix, f.load)
				}
			}
		}
		return dir, nil
	})
}

// namedMembers is members with the names that they have in the tree, short of
// their suffixes. Where those would clash, the later member gets a "~".
func namedMembers(env *source.Env, line []group) ([]member, error) {
	found, err := members(env, line)
	taken := map[string]bool{groupAttributes: line[len(line)-1].hasAttributes()}
	for i, m := range found {
		suffixes := []string{""}
		if d, isArray := m.node.(dataset); isArray {
			suffixes = suffixes[:0]
			for _, f := range filesOf(env, d) {
				suffixes = append(suffixes, f.suffix)
			}
		}
		name := tree.Name(m.name)
		for slices.ContainsFunc(suffixes, func(suffix string) bool { return taken[name+suffix] }) {
			name += "~"
		}
		if name != tree.Name(m.name) {
			env.Log.Warn("renamed, since its name is taken", "source", m.node.origin(), "name", name+suffixes[0])
		}
		for _, suffix := range suffixes {
			taken[name+suffix] = true
		}
		found[i].name = name
	}
	return found, err
}

// A lazyFile is one of an array's files.
type lazyFile struct {
	suffix string
	load   func() (views.File, error)
}

func filesOf(env *source.Env, d dataset) []lazyFile {
	files := []lazyFile{{arraySuffix, func() (views.File, error) { return arrayFile(env, d) }}}
	if d.hasAttributes() {
		files = append(files, lazyFile{attributesSuffix, attributesFile(d)})
	}
	return files
}

func attributesFile(n node) func() (views.File, error) {
	return func() (views.File, error) {
		document, modTime, err := n.attributes()
		if err != nil {
			return nil, err
		}
		return tree.BytesFile(document, modTime), nil
	}
}
