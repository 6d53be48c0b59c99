// Package anndata decodes the arrays that AnnData stores in several parts:
// sparse matrices, and categorical and nullable columns. The parts may be in Zarr
// or in HDF5.
package anndata

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// The attributes of a group that holds one array. The h5sparse ones are from before anndata 0.7.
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

// A Matrix presents a CSR as a dense [npy.Array], as SciPy's toarray does.
type Matrix struct {
	CSR
	cache *cache.Cache
	// Exactly one of these is set. Nearly all matrices have 32-bit indices, and add32
	// saves widening them.
	add32  adder[int32]
	add64  adder[int64]
	pages  cache.Owner
	indptr []int64 // if set, all of Indptr; see [Selection.Read]
}

// Dense returns the matrix with its zeros. Columns may come in any order, and the values
// of a repeated one are added up in their own type, as in SciPy. Dense checks only the
// ends of Indptr. Each read checks the part of Indptr that it uses, and caches it in c.
func (csr CSR) Dense(c *cache.Cache) (*Matrix, error) {
	m := &Matrix{CSR: csr, cache: c, pages: cache.NewOwner()}
	if csr.Indices.DType() == array.Int32 {
		m.add32 = adderOf[int32](m.DType())
	} else {
		m.add64 = adderOf[int64](m.DType())
	}
	if m.add32 == nil && m.add64 == nil {
		return nil, fmt.Errorf("%s: data holds %s, not numbers", csr.Name, csr.Data.DType())
	}
	if !isIntegers(csr.Indptr) || !isIntegers(csr.Indices) {
		return nil, fmt.Errorf("%s: indptr and indices hold %s and %s, not integers", csr.Name, csr.Indptr.DType(), csr.Indices.DType())
	}
	if err := array.CheckShape(csr.Shape, csr.Data.DType().Size); err != nil {
		return nil, fmt.Errorf("%s: %w", csr.Name, err)
	}
	if !slices.Equal(csr.Indptr.Shape(), []int64{csr.Shape[0] + 1}) || len(csr.Data.Shape()) != 1 || !slices.Equal(csr.Indices.Shape(), csr.Data.Shape()) {
		return nil, fmt.Errorf("%s: indptr, indices and data have the shapes %v, %v and %v, which do not make %d rows",
			csr.Name, csr.Indptr.Shape(), csr.Indices.Shape(), csr.Data.Shape(), csr.Shape[0])
	}
	if err := m.checkEnds(); err != nil {
		return nil, err
	}
	return m, nil
}

// checkEnds refuses an Indptr that does not cover all entries. An Indptr that has
// saturated at the maximum of its type is still sorted, and would give rows of zeros.
func (m *Matrix) checkEnds() error {
	var first, last [1]int64
	if err := array.ReadAs(m.cache, m.Indptr, first[:], 0); err != nil {
		return err
	}
	if err := array.ReadAs(m.cache, m.Indptr, last[:], m.CSR.Shape[0]); err != nil {
		return err
	}
	if entries := m.Data.Shape()[0]; first[0] != 0 || last[0] != entries {
		return fmt.Errorf("%s: indptr, of type %s, runs from %d to %d, but data and indices have %d entries", m.Name, m.Indptr.DType(), first[0], last[0], entries)
	}
	return nil
}

func isIntegers(a npy.Array) bool { return a.DType().Kind == npy.Int || a.DType().Kind == npy.Uint }

// DType implements [npy.Array].
func (m *Matrix) DType() npy.DType { return m.Data.DType() }

// Shape implements [npy.Array].
func (m *Matrix) Shape() []int64 { return m.CSR.Shape }

const (
	// How many rows, and how many entries, are read at once.
	rowBatch   = 1 << 10
	entryBatch = 64 << 10
	// A read may process entriesPerValue entries for each value that it returns, plus
	// spareEntries. That bounds its time, whatever indptr claims.
	entriesPerValue = 4
	spareEntries    = 1 << 24
)

// Read implements [npy.Array].
func (m *Matrix) Read(dst []byte, first int64) error {
	if len(dst) == 0 {
		return nil
	}
	clear(dst)
	width, count := m.CSR.Shape[1], int64(len(dst)/m.DType().Size)
	left := spareEntries + entriesPerValue*count
	for row, end := first/width, (first+count-1)/width+1; row < end; {
		starts, err := m.starts(row, end)
		if err != nil {
			return err
		}
		entries := starts[len(starts)-1] - starts[0]
		left -= entries
		if left < 0 {
			return fmt.Errorf("%s: rows %d to %d have %d entries, over the limit of %d and %d for each value that is read",
				m.Name, row, row+int64(len(starts))-2, entries, spareEntries, entriesPerValue)
		}
		if m.add32 != nil {
			err = scatter(m, m.add32, dst, row*width-first, starts)
		} else {
			err = scatter(m, m.add64, dst, row*width-first, starts)
		}
		if err != nil {
			return err
		}
		row += int64(len(starts)) - 1
	}
	return nil
}

// starts returns Indptr[row:n+1], for some n with row < n <= end. So it covers at least one row.
func (m *Matrix) starts(row, end int64) ([]int64, error) {
	if m.indptr != nil {
		return m.indptr[row : end+1], nil
	}
	first := row - row%rowBatch
	page, err := cache.Value(m.cache, cache.Key{Owner: m.pages, Part: first}, func() ([]int64, int, error) {
		page := make([]int64, min(rowBatch, m.CSR.Shape[0]-first)+1)
		err := array.ReadAs(m.cache, m.Indptr, page, first)
		if err == nil && (page[0] < 0 || !slices.IsSorted(page) || page[len(page)-1] > m.Data.Shape()[0]) {
			err = fmt.Errorf("%s: indptr does not cut data and indices into rows, from row %d on", m.Name, first)
		}
		return page, 8 * len(page), err
	})
	if err != nil {
		return nil, err
	}
	return page[row-first : min(end-first+1, int64(len(page)))], nil
}

// scatter adds the entries of consecutive rows to dst. The first row begins at
// element offset of dst, and what lies outside dst is dropped.
func scatter[I index](m *Matrix, add adder[I], dst []byte, offset int64, starts []int64) error {
	next, end, size := starts[0], starts[len(starts)-1], int64(m.DType().Size)
	if next == end {
		return nil
	}
	batch, width := min(end-next, entryBatch), m.CSR.Shape[1]
	scratch, err := m.cache.Scratch(int(batch * (8 + size)))
	if err != nil {
		return err
	}
	defer scratch.Release()
	for next < end {
		n := min(batch, end-next)
		columns, values := array.As[I](scratch.Bytes())[:n], scratch.Bytes()[8*batch:][:n*size]
		if err := array.ReadAs(m.cache, m.Indices, columns, next); err != nil {
			return err
		}
		if err := m.Data.Read(values, next); err != nil {
			return err
		}
		for len(columns) > 0 {
			for next == starts[1] {
				starts, offset = starts[1:], offset+width
			}
			inRow := min(starts[1]-next, int64(len(columns)))
			if slices.ContainsFunc(columns[:inRow], func(column I) bool { return uint64(column) >= uint64(width) }) {
				return fmt.Errorf("%s: has an index outside its %d columns", m.Name, width)
			}
			add(dst, offset, columns[:inRow], values)
			columns, values, next = columns[inRow:], values[inRow*size:], next+inRow
		}
	}
	return nil
}
