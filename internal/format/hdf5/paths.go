package hdf5

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// Paths has a shortest path of hard links to each object of a file.
type Paths struct {
	root Reference
	// Whole paths would take memory that grows with the square of the nesting.
	steps map[Reference]step
	// skipped is the error of the first object that could not be searched, because it is
	// damaged or unsupported.
	skipped error
}

// A step is the last link of a path.
type step struct {
	group Reference
	name  string
}

// Paths searches the whole file that o is in, unless the result is cached. It fails if a
// read fails, because the search could then miss the shortest path.
func (o *Object) Paths() (*Paths, error) {
	f := o.file
	paths, err := cache.Value(f.cache, cache.Key{Owner: f.paths}, f.findPaths)
	return paths, o.wrap(err)
}

// findPaths goes breadth first, and also returns the size of its result.
func (f *file) findPaths() (*Paths, int, error) {
	root := Reference(f.superblock.root)
	p, size, w := &Paths{root: root, steps: map[Reference]step{root: {}}}, 0, f.newWalk()
	for queue := []Reference{root}; len(queue) > 0; queue = queue[1:] {
		links, err := f.links(int64(queue[0]))
		if isReadError(err) {
			return nil, 0, err
		}
		p.skipped = cmp.Or(p.skipped, err)
		if err := w.spend(int64(len(links) * f.addressSize)); err != nil {
			return nil, 0, err
		}
		for _, l := range links {
			target := Reference(l.address)
			if _, seen := p.steps[target]; l.kind == hardLink && !seen {
				p.steps[target], queue = step{queue[0], l.name}, append(queue, target)
				size += int(unsafe.Sizeof(target)+unsafe.Sizeof(step{})) + len(l.name)
			}
		}
	}
	return p, size, nil
}

// Of returns the path of an object, or "" if no link leads to it. If a part of
// the file could not be searched, finding no path is an error.
func (p *Paths) Of(r Reference) (string, error) {
	const null = 0
	if _, found := p.steps[r]; !found {
		if r == null || p.skipped == nil {
			return "", nil
		}
		return "", fmt.Errorf("cannot find the path of the object at %d: %w", r, p.skipped)
	}
	var names []string
	for ; r != p.root; r = p.steps[r].group {
		names = append(names, p.steps[r].name)
	}
	slices.Reverse(names)
	return "/" + strings.Join(names, "/"), nil
}
