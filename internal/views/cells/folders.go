package cells

import (
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/arrays"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

func (e *experiment) file(a npy.Array) views.File { return tree.ArrayFile(e.cache, a, e.inputs) }

// arraysOf returns the arrays that have a row for each cell of a stack.
func (e *experiment) arraysOf(s *stack) (all []arrays.Member) {
	for _, field := range tokenFields {
		all = append(all, batches.MemberOf(field.name, s.field(field), e.inputs))
	}
	shape := []int64{int64(len(s.cells))}
	for _, label := range labels {
		all = append(all, arrays.Member{Name: label.name, Shape: shape, Open: func() (npy.Array, source.Inputs, error) {
			return array.Text(shape, func(i int64) string { return label.value(s.cells[i]) }), e.inputs, nil
		}})
	}
	return append(all, batches.MemberOf("source_row", perCell(array.Int64, s.cells, func(c cell) int64 { return int64(c.row) }), e.inputs))
}

// members returns the arrays of a batch. A shuffled batch does not need a cell's
// neighbours, so each cell is cached as its own block.
func (e *experiment) members(cells []cell) []arrays.Member {
	s := e.tokens.stack(cells)
	s.blockCells = 1
	return e.arraysOf(s)
}

// roleFolder returns the folder of the cells of one role.
func (e *experiment) roleFolder(cells []cell) views.Dir {
	folder := tree.NewFolder(e.inputs.SourceTime())
	for _, m := range e.arraysOf(e.tokens.stack(cells)) {
		folder.AddFile(m.Name+".npy", func() (views.File, error) {
			a, _, err := m.Open()
			if err != nil {
				return nil, err
			}
			return e.file(a), nil
		})
	}
	if e.Epochs > 0 {
		folder.Add("masking_seed", e.maskingSeeds(cells))
	}
	folder.Add("by_id", tree.Lazy(e.inputs.SourceTime(), func() (views.Dir, error) { return e.byID(cells), nil }))
	return folder
}

// perCell returns the array of one number for each cell.
func perCell[T array.Number](dtype npy.DType, cells []cell, value func(cell) T) npy.Array {
	return array.New(dtype, []int64{int64(len(cells))}, func(dst []byte, first int64) error {
		values := array.As[T](dst)
		for i, c := range cells[first:][:len(values)] {
			values[i] = value(c)
		}
		return nil
	})
}

func (e *experiment) maskingSeeds(cells []cell) views.Dir {
	return &tree.Series{
		Time: e.inputs.SourceTime(), Count: e.Epochs,
		Name: func(epoch int) string { return strconv.Itoa(epoch) + ".npy" },
		Position: func(name string) (int, bool) {
			epoch, err := strconv.Atoi(strings.TrimSuffix(name, ".npy"))
			return epoch, err == nil
		},
		Node: func(epoch int) (views.Node, error) {
			return e.file(perCell(array.Uint64, cells, func(c cell) uint64 { return e.maskingSeed.masking(epoch, c.id()) })), nil
		},
	}
}

func (e *experiment) byID(cells []cell) views.Dir {
	var names tree.RowNames
	for _, c := range cells {
		if !names.Add(c.id(), c.row) {
			e.log.Warn("two cells have one name; the later gets ~ and its row", "source", c.path, "cell", c.id())
		}
	}
	return names.Series(e.inputs.SourceTime(), "", func(i int) (views.Node, error) { return e.cellFolder(cells[i]), nil })
}

func (e *experiment) cellFolder(c cell) views.Dir {
	folder := tree.NewFolder(e.inputs.SourceTime())
	for _, field := range tokenFields {
		folder.Add(field.name+".npy", e.file(e.tokens.single(c, field)))
	}
	folder.AddFile("meta.json", func() (views.File, error) {
		var meta pyjson.Object
		for _, label := range labels {
			meta = append(meta, pyjson.Member{Key: label.name, Value: label.value(c)})
		}
		meta = append(meta, pyjson.Member{Key: "source_row", Value: c.row}, pyjson.Member{Key: "role", Value: c.roles[c.row].String()})
		return tree.BytesFile(pyjson.Document(meta), e.inputs), nil
	})
	return folder
}
