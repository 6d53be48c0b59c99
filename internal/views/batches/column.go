package batches

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/anndata"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/npy"
)

// A column is one array of a batchedTable.
type column struct {
	loader  *loader
	name    string
	array   npy.Array
	sparse  *anndata.Matrix // the array if it is sparse, or nil; its windows omit the zeros
	inputs  source.Inputs
	width   int64 // of a row, in elements
	rowSize int64 // in bytes
	windows windows
	// maxWindow is the most batches that are gathered at once. It is 0 if even one batch is too
	// large for a window.
	maxWindow int64
}

func newColumn(l *loader, a npy.Array, inputs source.Inputs) *column {
	width := array.Count(a.Shape()[1:])
	sparse, _ := a.(*anndata.Matrix)
	return &column{loader: l, array: a, sparse: sparse, inputs: inputs, width: width, rowSize: width * int64(a.DType().Size)}
}

// windowRowSize returns how much of a window one row takes.
func (c *column) windowRowSize() int64 {
	if c.sparse != nil {
		return c.sparse.MeanRowSize() + anndata.RowFootprint
	}
	return c.rowSize
}

// file returns the column's part of batch b.
func (c *column) file(e epoch, b int64) *tree.File {
	l := c.loader
	from, to := l.even.span(b, 1)
	dtype, shape := c.array.DType(), withRows(c.array.Shape(), to-from)
	stream := func(dst []byte, first int64) error { return c.stream(dst, e, from*c.width+first) }
	if c.maxWindow == 0 {
		return tree.ArrayFile(l.cache, array.New(dtype, shape, stream), c.inputs)
	}
	file := tree.ArrayFile(l.cache, array.New(dtype, shape, func(dst []byte, first int64) error {
		// If the window failed, read directly: the damage may lie outside this read.
		if c.sparse == nil || c.readSparse(dst, e, b, first) != nil {
			return stream(dst, first)
		}
		return nil
	}), c.inputs)
	if c.sparse == nil {
		file.Hold = func() (*cache.Entry, []byte, error) { return c.hold(e, b) }
	}
	file.BandSize = readahead.NoBands // the windows read ahead
	file.OnOpen = func(<-chan struct{}) { c.readAhead(e, b) }
	if l.isUnchunked {
		file.OnFinish = func() { c.finish(c.windows.of(e), b) }
	}
	return file
}

// stream fills dst from flat index first of the array with its rows in the order of epoch e.
// It uses no window.
func (c *column) stream(dst []byte, e epoch, first int64) error {
	if e == ordered {
		return c.array.Read(dst, first)
	}
	size := int64(c.array.DType().Size)
	for len(dst) > 0 {
		position, skip := first/c.width, first%c.width
		n := int64(len(dst)) / c.rowSize * c.rowSize
		var err error
		if skip == 0 && n > 0 {
			err = c.gather(dst[:n], e, position)
		} else { // the range starts or ends inside a row
			var row [1]int64
			n = min(int64(len(dst)), c.rowSize-skip*size)
			err = c.loader.orders.read(row[:], e, position)
			if err == nil {
				err = c.array.Read(dst[:n], row[0]*c.width+skip)
			}
		}
		if err != nil {
			return err
		}
		dst, first = dst[n:], first+n/size
	}
	return nil
}

// gather fills dst with the whole rows that an epoch has from a position on.
func (c *column) gather(dst []byte, e epoch, position int64) error {
	if e == ordered || len(dst) == 0 {
		return c.array.Read(dst, position*c.width)
	}
	rows := make([]int64, int64(len(dst))/c.rowSize)
	if err := c.loader.orders.read(rows, e, position); err != nil {
		return err
	}
	return array.Gather(c.loader.cache, c.array, dst, rows)
}
