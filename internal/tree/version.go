package tree

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// WithVersion returns a root for which [Version] always gives v.
func WithVersion(root views.Dir, v source.Digest) views.Dir { return versionedRoot{root, v} }

type versionedRoot struct {
	views.Dir
	version source.Digest
}

// Version returns a digest of everything at and below a path, or 0 if nothing is there. It
// is the same on every machine, so readers can compare it to tell whether several reads saw
// the same data. It walks a directory only if that is not part of a set.
func Version(root views.Dir, at string) (source.Digest, error) {
	if known, ok := root.(versionedRoot); ok {
		return known.version, nil
	}
	var (
		node  views.Node = root
		above []views.Dir
	)
	for name := range strings.FieldsFuncSeq(path.Clean("/"+at), func(r rune) bool { return r == '/' }) {
		dir, ok := node.(views.Dir)
		if !ok {
			return 0, nil
		}
		var err error
		node, err = Lookup(dir, name)
		if errors.Is(err, views.ErrNotFound) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		above = append(above, dir)
	}
	if _, isDir := node.(views.Dir); isDir {
		if set := innermostSet(append(above, node.(views.Dir))); set != 0 {
			return set, nil
		}
	}
	inputs, err := inputsBelow(node)
	if _, isFile := node.(views.File); isFile {
		inputs = inputs.And(source.Shape(innermostSet(above)))
	}
	return inputs.Portable(), err
}

// innermostSet returns the version of the innermost set among dirs, which are nested and
// start with the outermost. It returns 0 on reaching a dataset, because a dataset's version
// needs its whole index.
func innermostSet(dirs []views.Dir) source.Digest {
	for _, dir := range slices.Backward(dirs) {
		if _, isDataset := dir.(Grouped); isDataset {
			break
		}
		if version := SetVersion(dir); version != 0 {
			return version
		}
	}
	return 0
}

// inputsBelow combines the inputs of node and of everything below it. It does not walk sets
// or groups, which report their own inputs.
func inputsBelow(node views.Node) (source.Inputs, error) {
	if file, ok := node.(Made); ok {
		return file.Inputs().And(source.Shape(file.Size())), nil
	}
	dir, ok := node.(views.Dir)
	if !ok {
		return source.Shape(node.ModTime().Unix()), nil
	}
	set := SetVersion(dir)
	inputs := source.Shape("folder", set)
	grouped, isDataset := dir.(Grouped) // a dataset may contain other datasets even if it is a set
	if set != 0 && !isDataset {
		return inputs, nil
	}
	n, err := dir.Len()
	if err != nil {
		return inputs, err
	}
	if isDataset {
		groups, err := grouped.Groups()
		if err != nil {
			return inputs, err
		}
		for _, group := range groups {
			records, err := group.Inputs()
			if err != nil {
				return inputs, err
			}
			inputs, n = inputs.And(records), min(n, group.From)
		}
	}
	if err := CheckWalkable(n); err != nil {
		return inputs, err
	}
	for i := range n {
		entry, ok := dir.Entry(i)
		if !ok || set != 0 && !entry.IsDir {
			continue
		}
		below, err := inputsOfChild(dir, i)
		if err != nil {
			return inputs, err
		}
		inputs = inputs.And(source.Shape(entry.Name), below)
	}
	return inputs, nil
}

// inputsOfChild is inputsBelow for child i. A damaged child adds a marker to the inputs
// instead of failing, so that its undamaged siblings can still be read.
func inputsOfChild(dir views.Dir, i int) (inputs source.Inputs, err error) {
	child, err := dir.Child(i)
	if err == nil {
		inputs, err = inputsBelow(child)
	}
	if err != nil && !source.IsTemporaryOrStale(err) {
		return inputs.And(source.Shape("damaged")), nil
	}
	return inputs, err
}
