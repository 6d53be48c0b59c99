package h5ad

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/npy"
)

// A Matrix has a row for each cell, and is dense or in compressed sparse rows.
// It is safe for concurrent use.
type Matrix struct {
	Cells, Genes int

	object *hdf5.Object
	cache  *cache.Cache
	values npy.Array
	// In a sparse matrix, row i has the values and columns from starts[i] to starts[i+1].
	columns npy.Array
	starts  []int64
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

func (m *Matrix) openSparse() error {
	x := m.object
	shape, err := csrShape(x)
	if err != nil {
		return err
	}
	if err := m.setShape(shape); err != nil {
		return err
	}
	if m.values, err = x.NumbersAt("data", 1); err != nil {
		return err
	}
	if m.columns, err = x.NumbersAt("indices", 1); err != nil {
		return err
	}
	if m.starts, err = readVector[int64](m.cache, x, "indptr"); err != nil {
		return err
	}
	stored := m.values.Shape()[0]
	sound := len(m.starts) == m.Cells+1 && m.starts[0] == 0 && m.starts[m.Cells] <= stored && m.columns.Shape()[0] == stored
	for i := 0; sound && i < m.Cells; i++ {
		sound = m.starts[i] <= m.starts[i+1]
		if entries := m.starts[i+1] - m.starts[i]; sound && entries > maxRowEntries {
			return x.Errorf("row %d has %d entries, over the limit of %d", i, entries, maxRowEntries)
		}
	}
	if !sound {
		return x.Errorf("indptr does not cut data and indices into %d rows", m.Cells)
	}
	return nil
}

// csrShape returns the shape of a sparse matrix, which must be in compressed rows.
func csrShape(x *hdf5.Object) ([]int64, error) {
	format, err := renamedAttribute(x, "h5sparse_format", "encoding-type")
	if err != nil {
		return nil, err
	}
	if format != "csr_matrix" && format != "csr" {
		return nil, x.Errorf("has the encoding %v; only dense and CSR matrices can be read by cell", format)
	}
	shape, err := renamedAttribute(x, "shape", "h5sparse_shape")
	return integers(shape), err
}

// renamedAttribute returns the attribute name or, if there is none, the
// attribute that other versions of anndata write in its place.
func renamedAttribute(o *hdf5.Object, name, other string) (any, error) {
	if value, err := o.Attribute(name); value != nil || err != nil {
		return value, err
	}
	return o.Attribute(other)
}

func integers(value any) []int64 {
	var numbers []int64
	items, _ := value.([]any)
	for _, item := range items {
		switch n := item.(type) {
		case int64:
			numbers = append(numbers, n)
		case uint64:
			numbers = append(numbers, int64(n))
		}
	}
	return numbers
}

// ReadRows fills dst with whole rows from first on, zeros included.
func ReadRows[T float32 | float64](m *Matrix, dst []T, first int) error {
	if m.starts == nil {
		return array.ReadAs(m.cache, m.values, dst, int64(first)*int64(m.Genes))
	}
	// The scratch holds the columns and values of a batch of entries, and one
	// dense row. Entries that repeat a column are summed there, as SciPy does.
	batch := int(min(m.starts[first+len(dst)/m.Genes]-m.starts[first], sparseBatch))
	scratch, err := m.cache.Scratch(8 * (2*batch + m.Genes))
	if err != nil {
		return err
	}
	defer scratch.Release()
	numbers := array.As[float64](scratch.Bytes())
	entries := entryReader{
		Matrix: m, next: m.starts[first], end: m.starts[first+len(dst)/m.Genes],
		columnRoom: array.As[int64](scratch.Bytes())[:batch], valueRoom: numbers[batch : 2*batch],
	}
	for sums, row := numbers[2*batch:], first; len(dst) > 0; dst, row = dst[m.Genes:], row+1 {
		clear(sums)
		if err := entries.addTo(sums, m.starts[row+1]-m.starts[row]); err != nil {
			return err
		}
		array.Cast(dst[:m.Genes], sums)
	}
	return nil
}

const (
	// sparseBatch is how many entries are read at once.
	sparseBatch = 128 << 10
	// maxRowEntries bounds the time that one row takes. It is above maxGenes
	// because a row may repeat a column.
	maxRowEntries = 4 * maxGenes
)

// An entryReader reads the entries of consecutive sparse rows in batches.
type entryReader struct {
	*Matrix
	next, end  int64
	columnRoom []int64
	valueRoom  []float64
	at, filled int
}

// addTo adds the next count entries to a row, in the precision they are stored in.
func (r *entryReader) addTo(sums []float64, count int64) error {
	single := r.DType() == array.Float32
	for count > 0 {
		if r.at == r.filled {
			if err := r.refill(); err != nil {
				return err
			}
		}
		n := int(min(count, int64(r.filled-r.at)))
		values := r.valueRoom[r.at:][:n]
		for i, column := range r.columnRoom[r.at:][:n] {
			if column < 0 || column >= int64(len(sums)) {
				return r.object.Errorf("has an index outside its %d columns", len(sums))
			}
			sum := sums[column] + values[i]
			if single {
				sum = float64(float32(sum))
			}
			sums[column] = sum
		}
		r.at, count = r.at+n, count-int64(n)
	}
	return nil
}

func (r *entryReader) refill() error {
	first := r.next
	r.at, r.filled = 0, int(min(r.end-first, int64(len(r.valueRoom))))
	r.next += int64(r.filled)
	if err := array.ReadAs(r.cache, r.columns, r.columnRoom[:r.filled], first); err != nil {
		return err
	}
	return array.ReadAs(r.cache, r.values, r.valueRoom[:r.filled], first)
}
