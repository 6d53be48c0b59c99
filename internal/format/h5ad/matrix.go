package h5ad

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/anndata"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/npy"
)

// A Matrix has a row for each cell, whether it is stored dense or in compressed
// sparse rows. It is safe for concurrent use.
type Matrix struct {
	Cells, Genes int

	object *hdf5.Object
	cache  *cache.Cache
	values npy.Array // the matrix in dense form
}

// DType returns the type of the stored values.
func (m *Matrix) DType() npy.DType { return m.values.DType() }

func openMatrix(c *cache.Cache, root *hdf5.Object) (*Matrix, error) {
	x, err := root.Get("X")
	if err != nil {
		return nil, err
	}
	m := &Matrix{object: x, cache: c}
	if x.Kind == hdf5.Group {
		return m, m.openSparse()
	}
	if m.values, err = x.NumbersAt("", 2); err != nil {
		return nil, err
	}
	return m, m.setShape(m.values.Shape())
}

func (m *Matrix) setShape(shape []int64) error {
	if len(shape) != 2 || shape[0] < 0 || shape[0] > maxCells || shape[1] < 1 || shape[1] > maxGenes {
		return m.object.Errorf("has shape %v; up to %d cells by 1 to %d genes are supported", shape, maxCells, maxGenes)
	}
	m.Cells, m.Genes = int(shape[0]), int(shape[1])
	return nil
}

// openSparse opens a CSR matrix. It checks all of indptr at once, since callers read every row.
func (m *Matrix) openSparse() error {
	x := m.object
	attributes, err := x.Pick(anndata.Attributes...)
	if err != nil {
		return err
	}
	csr := anndata.CSR{Name: x.String()}
	if csr.Shape, err = anndata.CSRShape(attributes); err != nil {
		return x.Errorf("%w", err)
	}
	if csr.Shape == nil {
		return x.Errorf("has the encoding %v; only dense and CSR matrices can be read by cell", attributes[anndata.EncodingType])
	}
	if err := m.setShape(csr.Shape); err != nil {
		return err
	}
	if csr.Data, err = x.NumbersAt("data", 1); err != nil {
		return err
	}
	if csr.Indices, err = x.NumbersAt("indices", 1); err != nil {
		return err
	}
	starts, err := readVector[int64](m.cache, x, "indptr")
	if err != nil {
		return err
	}
	if len(starts) != m.Cells+1 || !slices.IsSorted(starts) {
		return x.Errorf("indptr does not cut data and indices into %d rows", m.Cells)
	}
	for i := range m.Cells {
		if entries := starts[i+1] - starts[i]; entries > maxRowEntries {
			return x.Errorf("row %d has %d entries, over the limit of %d", i, entries, maxRowEntries)
		}
	}
	csr.Indptr = array.Of(array.Int64, []int64{int64(len(starts))}, starts)
	m.values, err = csr.Dense(m.cache)
	return err
}

// maxRowEntries bounds the time that one row takes. It is above maxGenes
// because a row may repeat a column.
const maxRowEntries = 4 * maxGenes

// ReadRows fills dst with whole rows from first on, zeros included.
func ReadRows[T float32 | float64](m *Matrix, dst []T, first int) error {
	return array.ReadAs(m.cache, m.values, dst, int64(first)*int64(m.Genes))
}
