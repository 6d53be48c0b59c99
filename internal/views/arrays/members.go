package arrays

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/npy"
)

// A Member is an array of a source, for a view that presents it another way.
type Member struct {
	Name  string
	Shape []int64
	// Open returns the array and the files behind it.
	Open func() (npy.Array, source.Inputs, error)
}

// Members returns the arrays at the given paths in a source that [Open] accepts. A
// path may name a decoded form even without opts.Decoded, and for an encoded group
// it needs no suffix. Without paths, Members returns the arrays directly in the
// source. A source that is a single array has one member, which is called name.
func Members(log *omission.Log, name string, top *survey.Folder, paths []string, opts Options) ([]Member, error) {
	root, err := openRoot(log, top)
	if err != nil {
		return nil, err
	}
	var found []namedNode
	if g, isGroup := root.(group); !isGroup {
		found, err = opts.hierarchy(log).tops(name, root)
		found = among(found, paths)
		if len(found) < len(paths) && err == nil {
			err = fmt.Errorf("%s: is one array, with no others in it", top)
		}
	} else if len(paths) == 0 {
		found, err = opts.hierarchy(log).directlyIn(g)
		if err == nil && !opts.Decoded {
			err = leaveOutEncodedGroups(log, found)
		}
	} else {
		found = make([]namedNode, len(paths))
		for i := 0; i < len(paths) && err == nil; i++ {
			found[i].name = strings.Trim(paths[i], "/")
			found[i].node, err = arrayAt(g, found[i].name)
		}
	}
	if err != nil {
		return nil, err
	}
	return arraysAmong(found, len(paths) == 0)
}

// directlyIn returns the members of a group, after applying [decoder.valuesOf] to
// each.
func (h hierarchy) directlyIn(g group) (found []namedNode, err error) {
	l, err := h.list([]group{g})
	if err != nil {
		return nil, err
	}
	for i := range l.members {
		n, err := l.load(&l.members[i])
		if err == nil {
			n, err = l.decoder.valuesOf(n)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, namedNode{l.members[i].label(), n})
	}
	return found, nil
}

// valuesOf replaces the codes of a categorical column of anndata 0.7 by their
// values, since the batches of later releases' columns hold values too. It returns
// any other node unchanged.
func (d *decoder) valuesOf(n node) (node, error) {
	switch n.(type) {
	case *hdf5Dataset, *zarrArray:
	default:
		return n, nil
	}
	form, err := d.oldCategorical(n.(dataset))
	if form == nil {
		return n, err
	}
	// The file of values may be as large as that of the codes, so give it other
	// inputs. A copy could otherwise keep one in place of the other.
	form.node = withInputs{form.node, source.Shape("values")}
	return form, nil
}

// leaveOutEncodedGroups asks the log to leave out each group that encodes an array,
// such as a sparse matrix. The batches of the other arrays would otherwise look
// complete without it.
func leaveOutEncodedGroups(log *omission.Log, members []namedNode) error {
	for _, m := range members {
		g, isGroup := m.node.(group)
		if !isGroup {
			continue
		}
		form, err := formOfGroup(g)
		if form != nil {
			err = omission.Unmet(fmt.Errorf("%s: is an encoded array. Add --with %s, or name the arrays with --batch-arrays", g.origin(), Decoded))
		}
		if err != nil {
			if err := log.LeaveOut("it", err); err != nil {
				return err
			}
		}
	}
	return nil
}

// among returns the members that have the given names, or all if there are no names.
func among(members []namedNode, names []string) (chosen []namedNode) {
	if len(names) == 0 {
		return members
	}
	for _, name := range names {
		if i := slices.IndexFunc(members, func(m namedNode) bool { return m.name == name }); i >= 0 {
			chosen = append(chosen, members[i])
		}
	}
	return chosen
}

// arraysAmong returns the arrays among found, and drops the groups. With rename, the
// decoded form of a group takes the group's name.
func arraysAmong(found []namedNode, rename bool) (result []Member, err error) {
	for _, m := range found {
		switch n := m.node.(type) {
		case damaged:
			return nil, n.cause
		case *decodedForm:
			if _, ofGroup := n.node.(group); ofGroup && rename {
				m.name = strings.TrimSuffix(m.name, decodedSuffix)
			}
		}
		if d, isArray := m.node.(dataset); isArray {
			result = append(result, Member{Name: m.name, Shape: d.describe().shape, Open: d.open})
		}
	}
	return result, nil
}

// arrayAt returns the array or the decoded form at a path below root.
func arrayAt(root group, location string) (node, error) {
	parent, n, err := resolve(root, location)
	if err != nil {
		return nil, err
	}
	if _, isArray := n.(dataset); isArray {
		return newDecoder(parent).valuesOf(n)
	}
	stem := location
	if n == nil {
		stem = strings.TrimSuffix(location, decodedSuffix)
		parent, n, err = resolve(root, stem)
	}
	if err == nil {
		n, err = newDecoder(parent).formOf(path.Base(stem), n)
	}
	if n == nil && err == nil {
		err = fmt.Errorf("%s: has no array %q", root.origin(), location)
	}
	return n, err
}

// resolve returns the node at a slash-separated path below root, or nil, and the
// group that it is in.
func resolve(root group, location string) (parent group, n node, err error) {
	n = root
	for name := range strings.SplitSeq(location, "/") {
		parent, _ = n.(group)
		if parent == nil {
			return nil, nil, nil
		}
		links, err := parent.links()
		i := slices.IndexFunc(links, func(l link) bool { return l.name == name })
		if i < 0 || err != nil {
			return nil, nil, err
		}
		if n, err = parent.member(links[i]); err != nil {
			return nil, nil, err
		}
	}
	return parent, n, nil
}
