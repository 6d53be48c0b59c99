package plan

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

const (
	// fileCost is the cost of creating a file, as the bytes that could be written in that
	// time.
	fileCost = 64 << 10
	// calculationCost is the cost of the small files of one calculation.
	calculationCost = 40 * fileCost
)

// Keep drops all items but those of one part. Every machine that sees the same
// tree makes the same cuts, so the parts are disjoint and complete.
func (p *Plan) Keep(part parallel.Part) error {
	p.Part = part
	costs, inputs := make([][]int64, len(p.spans)), make([]source.Inputs, len(p.spans))
	bar := progress.New("planning", "items", int64(p.Len()))
	defer bar.Finish()
	err := parallel.For(len(p.spans), parallel.IO, func(k int) (err error) {
		s := p.spans[k]
		defer bar.Add(int64(s.to - s.from))
		inputs[k], err = s.identity()
		if err == nil && part.Count > 1 {
			var agreed source.Inputs
			costs[k], agreed, err = s.costs()
			inputs[k] = inputs[k].And(agreed)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot plan the work: %w", err)
	}
	p.Inputs = source.Inputs{}.And(inputs...)
	for _, dir := range p.Dirs {
		p.Inputs = p.Inputs.And(source.Shape(dir.Path, tree.SetVersion(dir.Node.(views.Dir))))
	}
	if part.Count == 1 {
		return nil
	}
	var kept []span
	for _, cut := range assign(costs, part.Count) {
		if cut.part == part.Index {
			s := p.spans[cut.span]
			s.from, s.to = s.from+cut.from, s.from+cut.to
			kept = append(kept, s)
		}
	}
	p.spans = kept
	return nil
}

// identity returns inputs that differ if a changed tree has other entries in this span.
// Like costs, it fails only on an error that may be temporary.
func (s span) identity() (source.Inputs, error) {
	first, _ := s.dir.Entry(s.from)
	inputs := source.Shape(s.path, first.Name, s.to-s.from)
	if s.inputs == nil {
		return inputs, nil
	}
	records, err := s.inputs()
	if !source.IsTemporaryOrStale(err) {
		err = nil
	}
	return inputs.And(records), err
}

// costs estimates the work for each position of s. It also returns the inputs behind the
// estimate, on which all parts must agree.
//
// It fails on an error that may be temporary, because other parts might not get that
// error, and would then split the work differently. It ignores damage, which all parts see
// alike, and which is reported when the item is visited.
func (s span) costs() (costs []int64, inputs source.Inputs, err error) {
	costs, err = slices.Repeat([]int64{calculationCost}, s.to-s.from), s.err
	if s.sizes != nil {
		var sizes []int64
		if inputs, err = s.files(); err == nil {
			sizes, err = s.sizes()
		}
		for i := 0; i < len(sizes) && err == nil; i++ {
			costs[i] += sizes[i]
		}
	} else if err == nil {
		// The entries of a long directory are alike, so the first stands for all.
		var node views.Node
		node, err = s.dir.Child(s.from)
		if file, ok := node.(tree.Made); ok && err == nil {
			costs, inputs = slices.Repeat([]int64{fileCost + file.Size()}, len(costs)), file.Inputs()
		}
	}
	if source.IsTemporaryOrStale(err) {
		return nil, inputs, err
	}
	return costs, inputs, nil
}

// A cut gives items [from, to) of a span to a part.
type cut struct{ span, from, to, part int }

// assign gives each span, heaviest first, to the lightest part. It splits one
// only if that part would go over its fair share by more than a third. The
// cuts come back in storage order.
func assign(costs [][]int64, parts int) []cut {
	var total float64
	weights, order := make([]float64, len(costs)), make([]int, len(costs))
	for k, span := range costs {
		for _, cost := range span {
			weights[k] += float64(cost)
		}
		total, order[k] = total+weights[k], k
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	loads := make(loadHeap, parts)
	for i := range loads {
		loads[i].part = i
	}
	var cuts []cut
	share := total / float64(parts)
	for _, k := range order {
		for from, left := 0, weights[k]; from < len(costs[k]); {
			lightest := &loads[0]
			to, taken := len(costs[k]), left
			if 3*(lightest.load+left) > 4*share {
				to, taken = fill(costs[k], from, share-lightest.load)
			}
			cuts = append(cuts, cut{k, from, to, lightest.part})
			from, left, lightest.load = to, left-taken, lightest.load+taken
			heap.Fix(&loads, 0)
		}
	}
	slices.SortFunc(cuts, func(a, b cut) int { return cmp.Or(a.span-b.span, a.from-b.from) })
	return cuts
}

// fill takes items from the index from, until their total cost is as near to room as it
// can be. It takes at least one.
func fill(costs []int64, from int, room float64) (to int, taken float64) {
	for to = from; to < len(costs) && (to == from || taken+float64(costs[to]/2) <= room); to++ {
		taken += float64(costs[to])
	}
	return to, taken
}

type partLoad struct {
	part int
	load float64
}

// loadHeap has the lightest part on top. Its size is fixed.
type loadHeap []partLoad

func (h loadHeap) Len() int      { return len(h) }
func (h loadHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h loadHeap) Push(any)      { panic("plan: the number of parts is fixed") }
func (h loadHeap) Pop() any      { panic("plan: the number of parts is fixed") }

func (h loadHeap) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].load, h[j].load), h[i].part-h[j].part) < 0
}
