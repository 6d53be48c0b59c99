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

// A loader is a set whose arrays are open.
type loader struct {
	*set
	columns []*column
	// maxWindow is the most batches that are gathered at once. With 0, even
	// one is too large to hold.
	maxWindow int64
	inputs    source.Inputs
}

// load opens the arrays, and returns the directory of epochs.
func (s *set) load() (views.Dir, error) {
	l := &loader{set: s, columns: make([]*column, len(s.members))}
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
		if c.name = filename.Free(own, func(name string) bool { return taken[name] }); c.name != own {
			s.log.Warn("renamed an array in the batches, since its name is taken", "source", s.path, "name", c.name+".npy")
		}
		taken[c.name], rowSize, l.inputs = true, rowSize+c.windowRowSize(), l.inputs.And(c.inputs)
	}
	l.maxWindow = windowLimit(s.cache.Capacity() / rowSize / s.opts.Size)
	return l.epochs(l.inputs.And(s.cuts), l.batch), nil
}

func (l *loader) batch(e epoch, b int64) views.Dir {
	dir := tree.NewFolder(l.inputs.SourceTime())
	for _, c := range l.columns {
		dir.Add(c.name+".npy", c.file(e, b))
	}
	dir.Add(indexName+".npy", tree.ArrayFile(nil, l.index(e, b), l.cuts))
	return dir
}

// withRows returns a shape with another length of its first axis.
func withRows(shape []int64, rows int64) []int64 { return slices.Concat([]int64{rows}, shape[1:]) }
