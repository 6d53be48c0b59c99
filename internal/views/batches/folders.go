package batches

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A loader is a batchedTable whose arrays are open.
type loader struct {
	*batchedTable
	columns   []*column
	positions map[string]int // of the files in a batch, by name
	inputs    source.Inputs
}

// load opens the arrays, and returns the directory of epochs.
func (s *batchedTable) load() (views.Dir, error) {
	l := &loader{batchedTable: s, columns: make([]*column, len(s.members))}
	err := parallel.For(len(s.members), parallel.Cores, func(i int) error {
		a, inputs, err := s.members[i].Open()
		if err == nil {
			l.columns[i] = newColumn(l, a, inputs.And(source.Shape(s.opts)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	rowSize, taken := int64(array.Int64.Size), map[string]bool{indexName: true}
	for i, c := range l.columns {
		own := filename.Of(s.members[i].Name)
		c.name = filename.Free(own, func(name string) bool { return taken[name] })
		if c.name != own {
			s.log.Warn("renamed an array in the batches, since its name is taken", "source", s.path, "name", c.name+".npy")
		}
		taken[c.name], rowSize, l.inputs = true, rowSize+c.windowRowSize(), l.inputs.And(c.inputs)
	}
	l.positions = map[string]int{indexName + ".npy": len(l.columns)}
	for i, c := range l.columns {
		l.positions[c.name+".npy"], c.maxWindow = i, c.windowLimit(rowSize)
	}
	return l.epochs(l.inputs.And(s.cuts), l.batch), nil
}

// batch returns the directory of batch b. Its files are made on demand, since a reader often
// wants only one of many arrays, such as one layer of a model.
func (l *loader) batch(e epoch, b int64) (views.Dir, error) {
	return arrayBatch{&tree.Series{
		Time: l.inputs.SourceTime(), Count: len(l.columns) + 1,
		Name: func(i int) string {
			if i == len(l.columns) {
				return indexName + ".npy"
			}
			return l.columns[i].name + ".npy"
		},
		Position: func(name string) (int, bool) {
			i, ok := l.positions[name]
			return i, ok
		},
		Node: func(i int) (views.Node, error) {
			if i < len(l.columns) {
				return l.columns[i].file(e, b), nil
			}
			from, to := l.even.span(b, 1)
			return tree.ArrayFile(nil, l.index(e, from, to), l.cuts), nil
		},
	}}, nil
}

// An arrayBatch is a batch of arrays. It implements [tree.Batch].
type arrayBatch struct{ *tree.Series }

func (arrayBatch) IndexName() string { return indexName + ".npy" }

// withRows returns a shape with another length of its first axis.
func withRows(shape []int64, rows int64) []int64 { return slices.Concat([]int64{rows}, shape[1:]) }
