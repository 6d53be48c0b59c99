// Package plan divides a tree into items of work, which are spread over the cores of one
// machine and over the parts of a job array.
package plan

import (
	"errors"
	"fmt"
	"path"
	"sort"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// maxDescended is the largest directory that is planned entry by entry. Below
// a larger one, each entry is one item, however much it holds.
const maxDescended = 1000

// A Plan is a list of items in storage order. Every file of the tree is in or
// below exactly one.
type Plan struct {
	// Root is the tree of all parts together.
	Root views.Dir
	// Dirs are the directories above the items, parents first.
	Dirs []Item
	// Part is the share of the tree that the items are.
	Part parallel.Part
	// Inputs identify the items of all parts together, so that parts can tell whether they
	// saw the same tree. [Plan.Keep] sets them.
	Inputs source.Inputs
	// Workers is how many items to work on at once, where their order does not matter.
	Workers int
	spans   []span
}

// An Item is a node and its path.
type Item struct {
	Path string
	Node views.Node
	// IsCalculation is set if Node is the folder of a calculation.
	IsCalculation bool
}

// A span is a range of positions in a directory that are best worked on together, such as
// the calculations of one shard.
type span struct {
	path     string
	dir      views.Dir
	from, to int
	// These come from a [tree.Group], and are set only for a span of calculations.
	sizes   func() ([]int64, error)
	measure func(from, to int) ([]tree.Measured, error)
	inputs  func() (source.Inputs, error)
	files   func() (source.Inputs, error)

	err error // why its one entry could not be listed
}

// New plans all of root. A directory that cannot be listed becomes an item, whose error is
// passed on when it is visited. A directory that is too large to walk makes New fail.
func New(root views.Dir) (*Plan, error) {
	p := &Plan{Root: root, Part: parallel.Part{Count: 1}, Workers: 1}
	return p, p.add("", root)
}

// add adds the entries of dir to the plan.
func (p *Plan) add(at string, dir views.Dir) error {
	n, err := dir.Len()
	var groups []tree.Group
	if grouped, ok := dir.(tree.Grouped); ok && err == nil {
		groups, err = grouped.Groups()
	}
	if err != nil {
		return err
	}
	if err := tree.CheckWalkable(n); err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	if at != "" {
		p.Dirs = append(p.Dirs, Item{Path: at, Node: dir})
	}
	if len(groups) > 0 {
		n = groups[0].From
	}
	if n <= maxDescended {
		for i := range n {
			if err := p.addEntry(at, dir, i); err != nil {
				return err
			}
		}
	} else {
		// Longer spans keep the plan of a huge directory small.
		const minLength, maxSpans = 64, 1 << 14
		spanLength := max(minLength, n/maxSpans)
		for i := 0; i < n; i += spanLength {
			p.spans = append(p.spans, span{path: at, dir: dir, from: i, to: min(i+spanLength, n)})
		}
	}
	for _, group := range groups {
		p.spans = append(p.spans, span{path: at, dir: dir, from: group.From, to: group.To, sizes: group.Sizes, measure: group.Measure, inputs: group.Inputs, files: group.Files})
	}
	return nil
}

func (p *Plan) addEntry(at string, dir views.Dir, i int) (err error) {
	entry, ok := dir.Entry(i)
	if !ok {
		return nil
	}
	if entry.IsDir {
		var child views.Node
		if child, err = dir.Child(i); err == nil {
			err = p.add(path.Join(at, entry.Name), child.(views.Dir))
		}
		if err == nil || errors.Is(err, tree.ErrTooManyEntries) {
			return err
		}
	}
	p.spans = append(p.spans, span{path: at, dir: dir, from: i, to: i + 1, err: err})
	return nil
}

// Len returns the number of items, counting vacant positions.
func (p *Plan) Len() int {
	n := 0
	for _, s := range p.spans {
		n += s.to - s.from
	}
	return n
}

// Each calls do for each item, starting them in order on up to workers goroutines, and
// stops at the first error. If an item cannot be opened, do gets the error with it.
func (p *Plan) Each(workers int, do func(item Item, err error) error) error {
	visit := p.visitor()
	return parallel.For(p.Len(), workers, func(n int) error { return visit(n, do) })
}

// EachInOrder calls do for one item at a time, in order. Meanwhile other goroutines call
// prepare for the next items, up to [Plan.Workers] ahead. The channel passed to prepare is
// closed when do has finished with that item, or the loop has ended.
func (p *Plan) EachInOrder(prepare func(item Item, done <-chan struct{}), do func(item Item, err error) error) error {
	visit, total, ahead := p.visitor(), p.Len(), 1
	var preparing sync.WaitGroup
	defer preparing.Wait()
	turns := []chan struct{}{make(chan struct{})} // of item n and those ahead
	defer func() {
		for _, done := range turns {
			close(done)
		}
	}()
	for n := range total {
		for ; ahead < min(n+max(p.Workers, 1), total); ahead++ {
			next, done := ahead, make(chan struct{})
			turns = append(turns, done)
			preparing.Go(func() {
				_ = parallel.Safely(func() error { // do gets the same error later
					return visit(next, func(item Item, err error) error {
						if err == nil {
							prepare(item, done)
						}
						return err
					})
				})
			})
		}
		if err := visit(n, do); err != nil {
			return err
		}
		close(turns[0])
		turns = turns[1:]
	}
	return nil
}

// visitor returns the function that calls do on item n, unless that is vacant.
func (p *Plan) visitor() func(n int, do func(Item, error) error) error {
	ends, total := make([]int, len(p.spans)), 0
	for k, s := range p.spans {
		total += s.to - s.from
		ends[k] = total
	}
	return func(n int, do func(Item, error) error) error {
		k := sort.SearchInts(ends, n+1)
		s := p.spans[k]
		i := s.to - (ends[k] - n)
		entry, ok := s.dir.Entry(i)
		if !ok {
			return nil
		}
		if s.err != nil {
			return do(Item{Path: path.Join(s.path, entry.Name)}, s.err)
		}
		node, err := s.dir.Child(i)
		return do(Item{Path: path.Join(s.path, entry.Name), Node: node, IsCalculation: s.sizes != nil}, err)
	}
}
