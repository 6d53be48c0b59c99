package batches

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

const (
	orderedName = "ordered"
	seedPrefix  = "seed_"
	indexName   = "sample_index"
)

// A schedule says which rows are in each batch of each epoch. A row is an index along the
// first axis of some arrays, or a calculation.
type schedule struct {
	opts   Options
	rows   int64
	orders *orders
	// even is the cut of every epoch, unless there is a budget.
	even   cut
	budget *budget
}

func newSchedule(opts Options, rows int64, c *cache.Cache) (schedule, error) {
	opts.Size = min(cmp.Or(opts.Size, rows+1), rows+1) // the same batches, without overflow
	s := schedule{opts: opts, rows: rows, orders: newOrders(rows, c), even: cut{rows: rows, size: opts.Size, count: rows / opts.Size}}
	if !opts.DropRemainder && rows%opts.Size > 0 {
		s.even.count++
	}
	if opts.Epochs > 0 {
		return s, checkShuffle(rows, c.Capacity())
	}
	return s, nil
}

// A cut says where the batches of an epoch start and end.
type cut struct {
	count int64 // of batches
	// bounds has count+1 positions. If it is nil, every batch but the last has size rows.
	bounds     []uint32
	rows, size int64
}

// span returns the positions in the epoch that count batches from first cover.
func (c cut) span(first, count int64) (from, to int64) {
	end := min(first+count, c.count)
	if c.bounds != nil {
		return int64(c.bounds[first]), int64(c.bounds[end])
	}
	return first * c.size, min(end*c.size, c.rows)
}

func (s *schedule) cutOf(e epoch) (cut, error) {
	if s.budget == nil {
		return s.even, nil
	}
	return s.budget.cuts.of(e, func() (cut, int, error) {
		c, err := s.budget.cut(s, e)
		return c, len(c.bounds) * bytesPerRow, err
	})
}

// index returns the rows that an epoch has from one position up to another.
func (s *schedule) index(e epoch, from, to int64) npy.Array {
	return array.New(array.Int64, []int64{to - from}, func(dst []byte, first int64) error {
		return s.orders.read(array.As[int64](dst), e, from+first)
	})
}

// facts describes the schedule, given the cut of the ordered epoch.
func (s *schedule) facts(c cut) []tree.Fact {
	facts := []tree.Fact{{Name: "rows", Value: s.rows}}
	if s.opts.Budget > 0 {
		facts = append(facts, tree.Fact{Name: "batch_budget", Value: s.opts.Budget})
	} else {
		facts = append(facts, tree.Fact{Name: "batch_size", Value: min(s.opts.Size, s.rows)})
	}
	return append(facts, tree.Fact{Name: "batches", Value: c.count}, tree.Fact{Name: "shuffled_epochs", Value: s.opts.Epochs})
}

// epochs returns the directory of the epochs, each of which has a folder for each batch.
func (s *schedule) epochs(inputs source.Inputs, batch func(e epoch, b int64) (views.Dir, error)) views.Dir {
	modTime := inputs.SourceTime()
	epochAt := func(i int) epoch {
		if i == 0 {
			return ordered
		}
		return epoch(s.opts.Seed + int64(i) - 1)
	}
	return &tree.Series{
		// Dropping the last batch changes no file, but must still change the version.
		Version: inputs.And(source.Shape(s.even.count, s.budget != nil && s.opts.DropRemainder)).Portable(),
		Time:    modTime, Count: int(1 + s.opts.Epochs), OfDirs: true,
		Name: func(i int) string { return epochAt(i).String() },
		Position: func(name string) (int, bool) {
			seed, err := strconv.ParseUint(strings.TrimPrefix(name, seedPrefix), 10, 32)
			if err != nil {
				return 0, name == orderedName
			}
			return int(int64(seed) - s.opts.Seed + 1), true
		},
		Node: func(i int) (views.Node, error) { return &epochDir{s, epochAt(i), modTime, batch}, nil },
	}
}

// An epochDir has a folder for each batch. It computes its cut only when it is entered, and
// leaves it to the cache, so unused epochs cost nothing.
type epochDir struct {
	schedule *schedule
	epoch    epoch
	modTime  time.Time
	batch    func(e epoch, b int64) (views.Dir, error)
}

func (d *epochDir) ModTime() time.Time { return d.modTime }

func (d *epochDir) Len() (int, error) {
	c, err := d.schedule.cutOf(d.epoch)
	return int(c.count), err
}

func batchName(i int) string { return fmt.Sprintf("%06d", i) }

func (d *epochDir) Entry(i int) (views.Entry, bool) {
	return views.Entry{Name: batchName(i), IsDir: true}, true
}

func (d *epochDir) Find(name string) (int, error) {
	i, err := strconv.Atoi(name)
	if err != nil || i < 0 || batchName(i) != name {
		return 0, views.ErrNotFound
	}
	if count, err := d.Len(); err != nil || i >= count {
		return 0, cmp.Or(err, views.ErrNotFound)
	}
	return i, nil
}

func (d *epochDir) Child(i int) (views.Node, error) { return d.batch(d.epoch, int64(i)) }

// maxEpochs is how many epochs a perEpoch tracks. One more makes it forget them all, which
// only restarts their readahead.
const maxEpochs = 64

// perEpoch keeps a state for each of the epochs that were last read.
type perEpoch[T any] struct {
	mu     sync.Mutex
	states map[epoch]*epochState[T]
}

// An epochState is what is known about the readers of one file in one epoch.
type epochState[T any] struct {
	owner   cache.Owner
	readers T
}

func (p *perEpoch[T]) of(e epoch) *epochState[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.states[e] == nil {
		if len(p.states)%maxEpochs == 0 {
			p.states = map[epoch]*epochState[T]{}
		}
		p.states[e] = &epochState[T]{owner: cache.NewOwner()}
	}
	return p.states[e]
}
