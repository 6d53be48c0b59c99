package arrays

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/npy"
)

// A Member is an array of a source, for a view that presents it another way.
type Member struct {
	Name    string
	Shape   []int64
	ModTime time.Time // of the metadata
	// Open returns the array and the newest time of the files behind it.
	Open func() (npy.Array, time.Time, error)
}

// Members returns the arrays at the given paths in a source that [Open]
// accepts. Without paths it returns those directly in it. A source that is
// one array has one member, which is called name.
func Members(log *omission.Log, name string, top *survey.Folder, paths []string) ([]Member, error) {
	root, err := openRoot(log, top)
	if err != nil {
		return nil, err
	}
	g, isGroup := root.(group)
	found := []member{{name: name, node: root}}
	switch {
	case isGroup && len(paths) == 0:
		found, err = members(log, []group{g})
	case isGroup:
		found = make([]member, len(paths))
		for i := 0; i < len(paths) && err == nil; i++ {
			found[i], err = resolve(g, paths[i])
		}
	case len(paths) > 0 && !slices.Equal(paths, []string{name}):
		err = fmt.Errorf("%s: is one array, with no others in it", top)
	}
	if err != nil {
		return nil, err
	}
	var result []Member
	for _, m := range found {
		if m.node == nil {
			if m.node, err = m.load(); err != nil {
				return nil, err
			}
		}
		if d, ok := m.node.(damaged); ok {
			return nil, d.cause
		}
		if d, isArray := m.node.(dataset); isArray {
			result = append(result, Member{Name: m.name, Shape: d.describe().shape, ModTime: d.modTime(), Open: d.open})
		}
	}
	return result, nil
}

// resolve returns the array at a slash-separated path below root.
func resolve(root group, path string) (member, error) {
	var n node = root
	for name := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
		g, isGroup := n.(group)
		if n = nil; !isGroup {
			break
		}
		names, err := g.names()
		if slices.Contains(names, name) {
			n, err = g.member(name)
		}
		if err != nil {
			return member{}, err
		}
	}
	if _, isArray := n.(dataset); !isArray {
		return member{}, fmt.Errorf("%s: has no array %q", root.origin(), path)
	}
	return member{name: strings.Trim(path, "/"), node: n}, nil
}
