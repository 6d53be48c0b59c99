package zarr

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// An Array is an open Zarr array: an [npy.Array], safe for concurrent use. It
// is small, since all that it has opened, read and decoded is in its cache.
//
// A method that is given a range or a row outside the array returns an error
// that wraps [io/fs.ErrInvalid].
type Array struct {
	dtype   npy.DType     // of the grid's elements
	inputs  source.Inputs // of the metadata
	locator *locator
	grid    *grid.Grid
	// bigEndian is set if the grid's elements are big-endian. They are swapped after
	// each read and not by a codec stage, so that a part of a chunk can be read alone.
	bigEndian bool
	// converted is set if the grid's elements need a conversion before they are served.
	// Its Stored is a copy of this array without the conversion.
	converted *array.Converted
}

// Open opens the array whose keys start with path, which may be empty. The
// error wraps [io/fs.ErrNotExist] if there is no metadata of either format.
//
// Open reads only the metadata, except that it reads all stored chunks of an
// array of variable-length text to find the longest value.
func Open(objects Objects, path string, c *cache.Cache) (*Array, error) {
	doc, err := readDocument(objects, path, v3Name, v2ArrayName)
	if err != nil {
		return nil, err
	}
	p, err := doc.plan(c)
	if err != nil {
		return nil, err
	}
	l := &locator{objects: objects, path: path, keys: p.keys, layout: p.layout, pipeline: p.pipeline, owner: cache.NewOwner()}
	a := &Array{dtype: p.dtype, inputs: doc.inputs, locator: l}
	if isVariable(p.dtype) {
		a.dtype, a.grid, err = openText(l, servedKind(p.dtype), p.fillText, doc.name)
		return a, err
	}
	if inner := p.pipeline.innermost(); len(inner.stages) > 0 && inner.stages[0].role == roleByteSwap {
		a.bigEndian, inner.stages = true, inner.stages[1:]
		a.dtype.Swap(p.layout.Fill)
	}
	a.grid, err = grid.New(p.layout, c, l.chunk)
	if p.conversion.Apply == nil {
		a.dtype = p.conversion.To // differs only for a record of format 2, which is never swapped
	} else {
		stored := *a
		a.converted = &array.Converted{Stored: &stored, Conversion: p.conversion, Cache: c}
	}
	return a, err
}

// DType implements [npy.Array].
func (a *Array) DType() npy.DType {
	if a.converted != nil {
		return a.converted.To
	}
	return a.dtype
}

// Shape implements [npy.Array].
func (a *Array) Shape() []int64 { return a.grid.Shape }

// ChunkShape returns the shape of the innermost chunks. The caller must not change it.
func (a *Array) ChunkShape() []int64 { return a.grid.ChunkShape }

// Read implements [npy.Array]. What has to be decoded is decoded in parallel.
func (a *Array) Read(dst []byte, first int64) error {
	size := a.DType().Size
	if len(dst)%size != 0 {
		return fmt.Errorf("zarr: a buffer of %d bytes does not hold whole elements of %d: %w", len(dst), size, fs.ErrInvalid)
	}
	if err := a.checkRange(first, int64(len(dst)/size)); err != nil {
		return err
	}
	if a.converted != nil {
		return a.converted.Read(dst, first)
	}
	defer a.toLittleEndian(dst)
	return a.grid.Read(dst, first)
}

// Gather fills dst with the given rows, which are indexes along the first
// axis. It goes chunk by chunk, and decodes only the blocks that hold them.
func (a *Array) Gather(dst []byte, rows []int64) error {
	if err := a.checkRows(dst, rows); err != nil {
		return err
	}
	if a.converted != nil {
		return a.converted.Gather(dst, rows)
	}
	defer a.toLittleEndian(dst[:int64(len(rows))*a.rowSize()])
	return a.grid.Gather(dst, rows)
}

// rowSize returns the bytes of one row. A scalar counts as one row.
func (a *Array) rowSize() int64 {
	shape := a.Shape()
	return int64(a.DType().Size) * array.Count(shape[min(len(shape), 1):])
}

func (a *Array) checkRange(first, count int64) error {
	if total := array.Count(a.Shape()); first < 0 || count < 0 || count > total-first {
		return fmt.Errorf("zarr: %d elements from index %d lie outside an array of %d: %w", count, first, total, fs.ErrInvalid)
	}
	return nil
}

func (a *Array) checkRows(dst []byte, rows []int64) error {
	length, rowSize := int64(1), a.rowSize()
	if shape := a.Shape(); len(shape) > 0 {
		length = shape[0]
	}
	if i := slices.IndexFunc(rows, func(row int64) bool { return row < 0 || row >= length }); i >= 0 {
		return fmt.Errorf("zarr: row %d lies outside an array of %d rows: %w", rows[i], length, fs.ErrInvalid)
	}
	if rowSize > 0 && int64(len(dst))/rowSize < int64(len(rows)) {
		return fmt.Errorf("zarr: a buffer of %d bytes does not hold %d rows of %d: %w", len(dst), len(rows), rowSize, fs.ErrInvalid)
	}
	return nil
}

func (a *Array) toLittleEndian(data []byte) {
	if a.bigEndian {
		a.dtype.Swap(data)
	}
}

// Visit calls visit with consecutive pieces of a flat range. A piece has whole elements,
// is valid only during the call, and must not be changed. For a compressed,
// little-endian array of one dimension it does not copy, and does not allocate if the
// range is cached.
func (a *Array) Visit(first, count int64, visit func(first int64, data []byte)) error {
	if err := a.checkRange(first, count); err != nil {
		return err
	}
	if a.converted != nil {
		return a.visitConverted(first, count, visit)
	}
	if !a.bigEndian {
		return a.grid.Visit(first, count, visit)
	}
	return a.grid.Visit(first, count, func(first int64, data []byte) {
		data = bytes.Clone(data)
		a.toLittleEndian(data)
		visit(first, data)
	})
}

func (a *Array) visitConverted(first, count int64, visit func(first int64, data []byte)) error {
	const pieceSize = 1 << 20
	size := int64(a.converted.To.Size)
	step := min(max(pieceSize/size, 1), count)
	for piece, end := make([]byte, step*size), first+count; first < end; first += step {
		piece = piece[:min(step, end-first)*size]
		if err := a.converted.Read(piece, first); err != nil {
			return err
		}
		visit(first, piece)
	}
	return nil
}

// Prefetch decodes what a flat range needs into the cache, in order and on all
// cores. It returns once that is done or stop is closed.
func (a *Array) Prefetch(first, count int64, stop <-chan struct{}) error {
	if err := a.checkRange(first, count); err != nil || len(a.locator.pipeline.innermost().stages) == 0 {
		return err
	}
	return a.grid.Prefetch(first, count, stop)
}

// Download starts to fetch the compressed chunks of a flat range from a remote source,
// and decodes nothing.
func (a *Array) Download(first, count int64) error {
	if err := a.checkRange(first, count); err != nil {
		return err
	}
	return a.grid.Locate(first, count)
}

// Retire calls [grid.Grid.Retire], unless the range lies outside the array.
func (a *Array) Retire(first, count int64, keepShared bool) {
	if a.checkRange(first, count) == nil {
		a.grid.Retire(first, count, keepShared)
	}
}

// Stream implements [array.Streamer].
func (a *Array) Stream(closed <-chan struct{}) npy.Array {
	if a.converted != nil {
		return a.converted.Stream(closed)
	}
	streaming := *a
	streaming.grid = a.grid.Stream(closed)
	return &streaming
}

// Inputs returns the inputs of a flat range: the metadata, and the objects that the
// range falls in. It decodes nothing, and leaves the objects open for a later read. If
// an object fails to open, it returns the inputs of the others along with the error.
func (a *Array) Inputs(first, count int64) (inputs source.Inputs, err error) {
	if err := a.checkRange(first, count); err != nil {
		return a.inputs, err
	}
	inputs = a.inputs
	a.grid.Touched(first, count, func(position []int64) {
		if source.IsTemporary(err) {
			return
		}
		if object, failure := a.locator.object(a.locator.corner(position)); failure != nil {
			err = failure
		} else if object != nil {
			inputs = inputs.And(object.inputs)
		}
	})
	return inputs, err
}

// LoadIndex reads the index of the chunk pack that holds the element at a flat
// index, so that a read of that pack need not wait for it.
func (a *Array) LoadIndex(index int64) (err error) {
	if err := a.checkRange(index, 1); err != nil {
		return err
	}
	a.grid.Touched(index, 1, func(position []int64) { _, _, err = a.locator.find(position) })
	return err
}

// IsStored reports whether the object that holds the element at a flat index
// exists. If it does not, the element reads as the fill value.
func (a *Array) IsStored(index int64) (stored bool, err error) {
	if err := a.checkRange(index, 1); err != nil {
		return false, err
	}
	a.grid.Touched(index, 1, func(position []int64) {
		var object *storedObject
		object, err = a.locator.object(a.locator.corner(position))
		stored = object != nil
	})
	return stored, err
}
