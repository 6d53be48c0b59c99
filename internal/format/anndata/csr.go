// Package anndata decodes the arrays that AnnData stores in several parts:
// sparse matrices and categorical columns. The parts may be in Zarr or in HDF5.
package anndata

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/npy"
)

// The attributes of a group that holds one array. Those of h5sparse are from
// before anndata 0.7.
const (
	EncodingType = "encoding-type"
	shapeName    = "shape"
	oldFormat    = "h5sparse_format"
	oldShapeName = "h5sparse_shape"
)

// Attributes are the names that [CSRShape] looks at.
var Attributes = []string{EncodingType, shapeName, oldFormat, oldShapeName}

// CSRShape returns the shape of a matrix in compressed sparse rows, given the
// attributes of its group. It returns nil if the group is no sparse matrix.
func CSRShape(attributes map[string]any) ([]int64, error) {
	either := func(name, other string) any {
		if value := attributes[name]; value != nil {
			return value
		}
		return attributes[other]
	}
	switch either(oldFormat, EncodingType) {
	case "csr_matrix", "csr":
	case "csc_matrix", "csc":
		return nil, fmt.Errorf("a CSC matrix cannot be read by row (convert it with .tocsr() and write it again): %w", errors.ErrUnsupported)
	default:
		return nil, nil
	}
	lengths, _ := either(shapeName, oldShapeName).([]any)
	shape := make([]int64, len(lengths))
	for i, length := range lengths {
		var err error
		if shape[i], err = strconv.ParseInt(fmt.Sprint(length), 10, 64); err != nil {
			shape[i] = -1
		}
	}
	if len(shape) != 2 || slices.Min(shape) < 0 {
		return nil, fmt.Errorf("a sparse matrix cannot have the shape %.80s", fmt.Sprint(either(shapeName, oldShapeName)))
	}
	return shape, nil
}

// A CSR is a matrix in compressed sparse rows. Row i has the entries from
// Indptr[i] up to Indptr[i+1], each of which is a column in Indices and a value in Data.
type CSR struct {
	Name                  string // for messages
	Shape                 []int64
	Indptr, Indices, Data npy.Array
}

// dense is a CSR as the array that SciPy's toarray gives.
type dense struct {
	CSR
	cache *cache.Cache
	add   adder
}

// Dense returns the matrix with its zeros. Columns may come in any order, and
// the values of a repeated one are added up in their own type, as in SciPy.
// Each read checks the rows that it touches, and borrows scratch from c.
func (m CSR) Dense(c *cache.Cache) (npy.Array, error) {
	d := &dense{CSR: m, cache: c, add: adderOf(m.Data.DType())}
	if d.add == nil {
		return nil, fmt.Errorf("%s: data holds %s, not numbers", m.Name, m.Data.DType())
	}
	if !isIntegers(m.Indptr) || !isIntegers(m.Indices) {
		return nil, fmt.Errorf("%s: indptr and indices hold %s and %s, not integers", m.Name, m.Indptr.DType(), m.Indices.DType())
	}
	if err := array.CheckShape(m.Shape, m.Data.DType().Size); err != nil {
		return nil, fmt.Errorf("%s: %w", m.Name, err)
	}
	if !slices.Equal(m.Indptr.Shape(), []int64{m.Shape[0] + 1}) || len(m.Data.Shape()) != 1 || !slices.Equal(m.Indices.Shape(), m.Data.Shape()) {
		return nil, fmt.Errorf("%s: indptr, indices and data have the shapes %v, %v and %v, which do not make %d rows",
			m.Name, m.Indptr.Shape(), m.Indices.Shape(), m.Data.Shape(), m.Shape[0])
	}
	return d, nil
}

func isIntegers(a npy.Array) bool { return a.DType().Kind == npy.Int || a.DType().Kind == npy.Uint }

func (d *dense) DType() npy.DType { return d.Data.DType() }
func (d *dense) Shape() []int64   { return d.CSR.Shape }

const (
	// How many rows, and how many entries, are read at once.
	rowBatch   = 4 << 10
	entryBatch = 64 << 10
	// A read may go through entriesPerValue entries for each value that it gives,
	// and spareEntries more. That bounds its time, whatever indptr claims.
	entriesPerValue = 4
	spareEntries    = 1 << 24
)

func (d *dense) Read(dst []byte, first int64) error {
	if len(dst) == 0 {
		return nil
	}
	clear(dst)
	width, count := d.CSR.Shape[1], int64(len(dst)/d.DType().Size)
	left := spareEntries + entriesPerValue*count
	for row, end := first/width, (first+count-1)/width+1; row < end; row += rowBatch {
		starts, err := d.starts(row, min(row+rowBatch, end))
		if err != nil {
			return err
		}
		entries := starts[len(starts)-1] - starts[0]
		if left -= entries; left < 0 {
			return fmt.Errorf("%s: rows %d to %d have %d entries, over the limit of %d and %d for each value that is read",
				d.Name, row, row+int64(len(starts))-2, entries, spareEntries, entriesPerValue)
		}
		if err := d.scatter(dst, row*width-first, starts); err != nil {
			return err
		}
	}
	return nil
}

// starts returns where the entries of some rows start, and where the last ends.
func (d *dense) starts(row, end int64) ([]int64, error) {
	starts := make([]int64, end-row+1)
	if err := array.ReadAs(d.cache, d.Indptr, starts, row); err != nil {
		return nil, err
	}
	if starts[0] < 0 || row == 0 && starts[0] != 0 || !slices.IsSorted(starts) || starts[end-row] > d.Data.Shape()[0] {
		return nil, fmt.Errorf("%s: indptr does not cut data and indices into rows, between row %d and %d", d.Name, row, end)
	}
	return starts, nil
}

// scatter adds the entries of consecutive rows to dst. The first row begins at
// element offset of dst, and what lies outside dst is dropped.
func (d *dense) scatter(dst []byte, offset int64, starts []int64) error {
	next, end, size := starts[0], starts[len(starts)-1], int64(d.DType().Size)
	if next == end {
		return nil
	}
	batch, width := min(end-next, entryBatch), d.CSR.Shape[1]
	scratch, err := d.cache.Scratch(int(batch * (8 + size)))
	if err != nil {
		return err
	}
	defer scratch.Release()
	for ; next < end; next += batch {
		n := min(batch, end-next)
		places, values := array.As[int64](scratch.Bytes())[:n], scratch.Bytes()[8*batch:][:n*size]
		if err := array.ReadAs(d.cache, d.Indices, places, next); err != nil {
			return err
		}
		if err := d.Data.Read(values, next); err != nil {
			return err
		}
		for i, column := range places {
			for next+int64(i) == starts[1] {
				starts, offset = starts[1:], offset+width
			}
			if column < 0 || column >= width {
				return fmt.Errorf("%s: has an index outside its %d columns", d.Name, width)
			}
			places[i] = offset + column
		}
		d.add(dst, places, values)
	}
	return nil
}

// Gather implements [array.Gatherer]. It takes the rows in their stored order, so
// that those in one chunk find it decoded.
func (d *dense) Gather(dst []byte, rows []int64) error {
	order := make([]int64, len(rows))
	for i := range order {
		order[i] = int64(i)
	}
	slices.SortFunc(order, func(a, b int64) int { return cmp.Compare(rows[a], rows[b]) })
	width := d.CSR.Shape[1]
	size := width * int64(d.DType().Size)
	return parallel.For(len(order), parallel.IO, func(i int) error { return d.Read(dst[order[i]*size:][:size], rows[order[i]]*width) })
}
