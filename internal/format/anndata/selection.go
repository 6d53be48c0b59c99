package anndata

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/npy"
)

// A Selection is some rows of a matrix in a chosen order. Load copies their sparse
// entries into a buffer, and Read expands them from there. The buffer has the indices of
// all rows, and then their values.
type Selection struct {
	matrix *Matrix
	from   []int64 // where each row's entries start in the matrix
	starts []int64 // where they start in the buffer, and then the total number of entries
}

// RowFootprint is the memory that a [Selection] takes for a row, apart from its buffer.
const RowFootprint = 16

func (m *Matrix) entrySize() int64 { return int64(m.Indices.DType().Size + m.Data.DType().Size) }

// MeanRowSize returns how much of a selection's buffer a row takes on average.
func (m *Matrix) MeanRowSize() int64 {
	return m.Data.Shape()[0] * m.entrySize() / max(m.CSR.Shape[0], 1)
}

// Select finds where rows are stored. It fails if their buffer would be larger than limit.
func (m *Matrix) Select(rows []int64, limit int64) (*Selection, error) {
	s := &Selection{matrix: m, from: make([]int64, len(rows)), starts: make([]int64, len(rows)+1)}
	err := m.inStoredOrder(rows, func(i int) error {
		bounds, err := m.starts(rows[i], rows[i]+1)
		if err == nil {
			s.from[i], s.starts[i+1] = bounds[0], bounds[1]-bounds[0]
		}
		return err
	})
	for i := 0; i < len(rows) && err == nil; i++ {
		s.starts[i+1] += s.starts[i]
		if s.starts[i+1] > limit/m.entrySize() {
			err = fmt.Errorf("%s: %d of its rows take more than %d bytes", m.Name, len(rows), limit)
		}
	}
	return s, err
}

// inStoredOrder calls visit(i) for each of positions, in parallel. Each worker takes a
// run of neighbouring positions, so that it mostly finds their chunk decoded and does
// not wait for another worker.
func (m *Matrix) inStoredOrder(positions []int64, visit func(i int) error) error {
	const runsPerWorker = 4
	order := make([]int, len(positions))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(positions[a], positions[b]) })
	workers := m.cache.Work.Workers()
	runs := slices.Collect(slices.Chunk(order, len(order)/(runsPerWorker*workers)+1))
	return parallel.For(len(runs), workers, func(run int) error {
		for _, i := range runs[run] {
			if err := visit(i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Selection) entries() int64 { return s.starts[len(s.from)] }

// Size returns the size of the buffer.
func (s *Selection) Size() int { return int(s.entries() * s.matrix.entrySize()) }

// parts splits the buffer.
func (s *Selection) parts(buffer []byte) (indices, values []byte) {
	split := s.entries() * int64(s.matrix.Indices.DType().Size)
	return buffer[:split], buffer[split:]
}

// Load fills the buffer.
func (s *Selection) Load(buffer []byte) error {
	indices, values := s.parts(buffer)
	return s.matrix.inStoredOrder(s.from, func(i int) error {
		read := func(a npy.Array, all []byte) error {
			size := int64(a.DType().Size)
			return a.Read(all[s.starts[i]*size:s.starts[i+1]*size], s.from[i])
		}
		if err := read(s.matrix.Indices, indices); err != nil {
			return err
		}
		return read(s.matrix.Data, values)
	})
}

// Read is like the Read of [npy.Array], for the selected rows. buffer must have been loaded.
func (s *Selection) Read(dst, buffer []byte, first int64) error {
	m, shape := *s.matrix, []int64{s.entries()}
	indices, values := s.parts(buffer)
	m.Indices, m.Data, m.indptr = array.Of(m.Indices.DType(), shape, indices), array.Of(m.Data.DType(), shape, values), s.starts
	return m.Read(dst, first)
}
