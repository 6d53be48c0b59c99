package zarr

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/grid"
)

// maxAbsentObjects is how many more absent objects than stored ones an array of text may
// have, if its keys cannot be listed. Each absent one then costs an attempt to open it,
// and metadata can claim a billion.
const maxAbsentObjects = 1 << 18

// A widthScan finds the longest value of an array of text. Its work is proportional to
// what is stored, and not to the shape: an absent object or chunk counts as one fill
// value.
type widthScan struct {
	*textReader
	mu    sync.Mutex
	width int
}

func (r *textReader) longest() (int, error) {
	if array.Count(r.layout.Shape) == 0 {
		return 0, nil
	}
	w := &widthScan{textReader: r}
	counts := w.countsIn(r.layout.Shape, make([]int64, len(r.layout.Shape)), r.pipeline)
	var err error
	if keys, complete := listKeys(r.objects); complete && r.path == "" {
		err = w.scanListed(keys, counts)
	} else {
		err = w.scanUnlisted(counts)
	}
	return w.width, err
}

func (w *widthScan) note(width int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.width = max(w.width, width)
}

func (w *widthScan) noteFill() { w.note(w.widthOf([]byte(w.fill))) }

// countsIn returns how many chunks of p lie along each axis of a box, leaving
// out those beyond the array's edge.
func (w *widthScan) countsIn(boxShape, corner []int64, p *pipeline) []int64 {
	counts := make([]int64, len(corner))
	for i := range counts {
		counts[i] = grid.CountAlong(min(boxShape[i], w.layout.Shape[i]-corner[i]), p.chunkShape[i])
	}
	return counts
}

// cornerOf returns the first element of the chunk of p that has a C-order number
// among the counts chunks of a box.
func cornerOf(number int64, counts, boxCorner []int64, p *pipeline) []int64 {
	corner := slices.Clone(boxCorner)
	for i, count := range slices.Backward(counts) {
		corner[i], number = corner[i]+number%count*p.chunkShape[i], number/count
	}
	return corner
}

// scanListed scans the objects among keys, which is a complete listing.
func (w *widthScan) scanListed(keys []string, counts []int64) error {
	var numbers []int64
	for _, key := range keys {
		if position, ok := w.keys.position(key, counts); ok {
			var number int64
			for i, index := range position {
				number = number*counts[i] + index
			}
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	if int64(len(numbers)) < array.Count(counts) {
		w.noteFill()
	}
	_, err := w.scanObjects(numbers, counts)
	return err
}

// scanUnlisted tries every object of the grid, until too many are absent.
func (w *widthScan) scanUnlisted(counts []int64) error {
	const batch = 4096
	var absent int64
	for next, total := int64(0), array.Count(counts); next < total; {
		var numbers []int64
		for ; next < total && len(numbers) < batch; next++ {
			numbers = append(numbers, next)
		}
		n, err := w.scanObjects(numbers, counts)
		if err != nil {
			return err
		}
		absent += n
		if absent > next-absent+maxAbsentObjects {
			return fmt.Errorf("%s: cannot find its longest string: %d of the first %d of its %d chunks are absent, over the limit of %d more than are stored",
				w.name, absent, next, total, maxAbsentObjects)
		}
	}
	return nil
}

// scanObjects scans the objects that have the given C-order numbers, and returns
// how many are absent.
func (w *widthScan) scanObjects(numbers, counts []int64) (int64, error) {
	// Small chunks mostly wait for the storage, so scan many at once. Large ones take memory.
	const smallChunk = 16 << 10 // values
	workers := 2 * parallel.Cores
	if array.Count(w.layout.ChunkShape) <= smallChunk {
		workers = parallel.IO
	}
	var absent atomic.Int64
	err := parallel.For(len(numbers), workers, func(i int) error {
		corner := cornerOf(numbers[i], counts, make([]int64, len(counts)), w.pipeline)
		object, err := w.object(corner)
		if err != nil {
			return err
		}
		if object == nil {
			absent.Add(1)
			w.noteFill()
			return nil
		}
		return w.scan(w.pipeline, object.section, corner, max(workers/len(numbers), 1))
	})
	return absent.Load(), err
}

// scan scans the chunk or chunk pack of p that starts at corner.
func (w *widthScan) scan(p *pipeline, stored section, corner []int64, workers int) error {
	if p.packing == nil {
		return w.scanChunk(stored, corner)
	}
	number, inner := w.number(p, corner), p.packing.inner
	pack, err := p.unwrap(stored, number)
	if err != nil {
		return err
	}
	counts := w.countsIn(p.chunkShape, corner, inner)
	return parallel.For(int(array.Count(counts)), workers, func(i int) error {
		corner := cornerOf(int64(i), counts, corner, inner)
		chunk, found, err := p.packing.find(pack, number, corner)
		if err != nil {
			return err
		}
		if !found {
			w.noteFill()
			return nil
		}
		return w.scan(inner, chunk, corner, 1)
	})
}

func (w *widthScan) scanChunk(stored section, corner []int64) error {
	if err := w.pipeline.innermost().checkStored(stored); err != nil {
		return err
	}
	chunk, err := w.decode(stored, corner)
	if err != nil {
		return err
	}
	width := 0
	for i := range array.Count(w.layout.ChunkShape) {
		if text := chunk.value(i); len(text) > width && w.inside(corner, i) {
			width = max(width, w.widthOf(text))
		}
	}
	w.note(width)
	return nil
}
