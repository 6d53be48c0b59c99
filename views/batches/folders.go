package batches

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

const (
	orderedName = "ordered"
	seedPrefix  = "seed_"
	indexName   = "sample_index"
)

// A loader is a set whose arrays are open.
type loader struct {
	*set
	columns []*column
	orders  *orders
	// maxWindow is the most batches that are gathered at once. With 0, even
	// one is too large to hold.
	maxWindow int64
	modTime   time.Time
}

// load opens the arrays, and returns the directory of epochs.
func (s *set) load() (views.Dir, error) {
	l := &loader{set: s, columns: make([]*column, len(s.members)), orders: newOrders(s.rows, s.cache)}
	err := parallel.For(len(s.members), parallel.Cores, func(i int) error {
		a, modTime, err := s.members[i].Open()
		if err == nil {
			l.columns[i] = newColumn(l, a, modTime)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	rowSize, taken := int64(array.Int64.Size), map[string]bool{indexName: true}
	for i, c := range l.columns {
		own := filename.Of(s.members[i].Name)
		if c.name = filename.Free(own, func(name string) bool { return taken[name] }); c.name != own {
			s.log.Warn("renamed an array in the batches, since its name is taken", "source", s.path, "name", c.name+".npy")
		}
		taken[c.name], rowSize, l.modTime = true, rowSize+c.rowSize, source.Newest(l.modTime, c.modTime)
	}
	l.maxWindow = windowLimit(s.cache.Capacity() / rowSize / s.opts.Size)
	return l.epochs(), nil
}

func (l *loader) epochs() views.Dir {
	epochAt := func(i int) epoch {
		if i == 0 {
			return ordered
		}
		return epoch(l.opts.Seed + int64(i) - 1)
	}
	return &tree.Series{
		Time: l.modTime, Count: int(1 + l.opts.Epochs), OfDirs: true,
		Name: func(i int) string { return epochAt(i).String() },
		Position: func(name string) (int, bool) {
			seed, err := strconv.ParseUint(strings.TrimPrefix(name, seedPrefix), 10, 32)
			if err != nil {
				return 0, name == orderedName
			}
			return int(int64(seed) - l.opts.Seed + 1), true
		},
		Node: func(i int) (views.Node, error) { return l.epoch(epochAt(i)), nil },
	}
}

func (l *loader) epoch(e epoch) views.Dir {
	return &tree.Series{
		Time: l.modTime, Count: int(l.batches()), OfDirs: true,
		Name: func(i int) string { return fmt.Sprintf("%06d", i) },
		Position: func(name string) (int, bool) {
			i, err := strconv.Atoi(name)
			return i, err == nil
		},
		Node: func(i int) (views.Node, error) { return l.batch(e, int64(i)), nil },
	}
}

func (l *loader) batch(e epoch, b int64) views.Dir {
	dir := tree.NewFolder(l.modTime)
	for _, c := range l.columns {
		dir.Add(c.name+".npy", c.file(e, b))
	}
	from, to := l.span(b, 1)
	index := array.New(array.Int64, []int64{to - from}, func(dst []byte, first int64) error {
		return l.orders.read(array.As[int64](dst), e, from+first)
	})
	dir.Add(indexName+".npy", tree.ArrayFile(nil, index, l.modTime))
	return dir
}

// withRows returns a shape with another length of its first axis.
func withRows(shape []int64, rows int64) []int64 { return slices.Concat([]int64{rows}, shape[1:]) }
