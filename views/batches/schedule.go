package batches

import (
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

// A schedule says which rows are in each batch of each epoch. A row is one along
// the first axis of some arrays, or a calculation.
type schedule struct {
	opts   Options
	rows   int64
	orders *orders
}

func newSchedule(opts Options, rows int64, c *cache.Cache) (schedule, error) {
	opts.Size = min(opts.Size, rows+1) // the same batches, without overflow
	s := schedule{opts: opts, rows: rows, orders: newOrders(rows, c)}
	if opts.Epochs > 0 {
		return s, checkShuffle(rows, c.Capacity())
	}
	return s, nil
}

// batches returns the number of batches in an epoch.
func (s *schedule) batches() int64 {
	if s.opts.DropRemainder {
		return s.rows / s.opts.Size
	}
	return (s.rows + s.opts.Size - 1) / s.opts.Size
}

// span returns the positions in an epoch that count batches from first cover.
func (s *schedule) span(first, count int64) (from, to int64) {
	return first * s.opts.Size, min(min(first+count, s.batches())*s.opts.Size, s.rows)
}

// index returns the rows of batch b.
func (s *schedule) index(e epoch, b int64) npy.Array {
	from, to := s.span(b, 1)
	return array.New(array.Int64, []int64{to - from}, func(dst []byte, first int64) error {
		return s.orders.read(array.As[int64](dst), e, from+first)
	})
}

func (s *schedule) facts() []tree.Fact {
	return []tree.Fact{
		{Name: "rows", Value: s.rows},
		{Name: "batches", Value: s.batches()},
		{Name: "shuffled_epochs", Value: s.opts.Epochs},
	}
}

// epochs returns the directory of the epochs, each of which has a folder for each batch.
func (s *schedule) epochs(inputs source.Inputs, batch func(e epoch, b int64) views.Dir) views.Dir {
	modTime := inputs.SourceTime()
	epochAt := func(i int) epoch {
		if i == 0 {
			return ordered
		}
		return epoch(s.opts.Seed + int64(i) - 1)
	}
	return &tree.Series{
		// Without the last batch, an epoch is another one, though its files are the same.
		Version: inputs.And(source.Shape(s.batches())).Portable(),
		Time:    modTime, Count: int(1 + s.opts.Epochs), OfDirs: true,
		Name: func(i int) string { return epochAt(i).String() },
		Position: func(name string) (int, bool) {
			seed, err := strconv.ParseUint(strings.TrimPrefix(name, seedPrefix), 10, 32)
			if err != nil {
				return 0, name == orderedName
			}
			return int(int64(seed) - s.opts.Seed + 1), true
		},
		Node: func(i int) (views.Node, error) { return s.epoch(epochAt(i), modTime, batch), nil },
	}
}

func (s *schedule) epoch(e epoch, modTime time.Time, batch func(e epoch, b int64) views.Dir) views.Dir {
	return &tree.Series{
		Time: modTime, Count: int(s.batches()), OfDirs: true,
		Name: func(i int) string { return fmt.Sprintf("%06d", i) },
		Position: func(name string) (int, bool) {
			i, err := strconv.Atoi(name)
			return i, err == nil
		},
		Node: func(i int) (views.Node, error) { return batch(e, int64(i)), nil },
	}
}

// maxEpochs is how many epochs can be read side by side and keep their readahead.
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
