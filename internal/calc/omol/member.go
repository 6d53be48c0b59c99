package omol

import (
	"errors"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A member is one calculation of a shard.
type member struct {
	shard *shard
	row   int
}

// A span is a calculation's rows of an array.
type span struct {
	*offsetTable
	first, count int64
}

func (c member) span(f field) (span, error) {
	table, err := c.shard.offsets(f.array)
	if err != nil {
		return span{}, err
	}
	return span{table, table.at[c.row], table.at[c.row+1] - table.at[c.row]}, nil
}

func (s span) rowWidth() int64 { return array.Count(s.array.Shape()[1:]) }

// files returns the source files behind the span's offsets and rows.
func (s span) files() (source.Inputs, error) {
	written, err := s.array.inputsOf(s.first*s.rowWidth(), s.count*s.rowWidth())
	return s.inputs.And(written), err
}

// rows returns how many rows of a field the calculation has.
func (c member) rows(f field) (int64, error) {
	s, err := c.span(f)
	return s.count, c.shard.unlessRewritten(err)
}

// hasRows reports whether the calculation has rows of any of the fields. It skips a
// field that was not downloaded, except that the last field's error is returned.
func (c member) hasRows(fields ...field) (has bool, err error) {
	for _, f := range fields {
		var rows int64
		rows, err = c.rows(f)
		if rows > 0 || err != nil && !errors.Is(err, calc.ErrNotDownloaded) {
			return rows > 0, err
		}
	}
	return false, err
}

// array returns the calculation's rows of a field.
func (c member) array(f field) (calc.Array, error) {
	s, err := c.span(f)
	if err == nil && s.count > calc.MaxAtoms && f.array.offsets == c.shard.layout.coords.array.offsets {
		err = c.shard.damaged(f.array.offsets.name, "gives row %d %d atoms, over the limit of %d", c.row, s.count, calc.MaxAtoms)
	}
	if err != nil {
		return calc.Array{}, c.shard.unlessRewritten(err)
	}
	shape := slices.Concat([]int64{s.count}, s.array.Shape()[1:])
	read := func(dst []byte, first int64) error { return s.array.Read(dst, s.first*s.rowWidth()+first) }
	if f.columns != nil {
		shape[1] = int64(len(f.columns))
		if f.flat {
			shape = shape[:1]
		}
		read = func(dst []byte, first int64) error { return c.readColumns(dst, first, s, f.columns) }
	}
	inputs, err := s.files()
	if err != nil {
		return calc.Array{}, err
	}
	return c.checkedArray(s.array.DType(), shape, inputs, read)
}

// readColumns reads from the matrix that consists of the given columns of a span's
// rows.
func (c member) readColumns(dst []byte, first int64, s span, columns []int) error {
	size := s.array.DType().Size
	rowSize := len(columns) * size
	row, skip := s.first+first/int64(len(columns)), int(first%int64(len(columns)))*size
	if skip == 0 && len(dst)%rowSize == 0 {
		return c.shard.gather(dst, s.array, columns, row)
	}
	rows := make([]byte, (skip+len(dst)+rowSize-1)/rowSize*rowSize)
	err := c.shard.gather(rows, s.array, columns, row)
	copy(dst, rows[skip:])
	return err
}

// checkedArray makes an Array whose reads fail once the shard has been rewritten.
func (c member) checkedArray(dtype npy.DType, shape []int64, inputs source.Inputs, read func([]byte, int64) error) (calc.Array, error) {
	return calc.Array{Inputs: inputs, Array: c.checkedReads(dtype, shape, read)}, c.shard.unlessRewritten(nil)
}

func (c member) checkedReads(dtype npy.DType, shape []int64, read func([]byte, int64) error) npy.Array {
	return array.New(dtype, shape, func(dst []byte, first int64) error {
		if len(dst) == 0 {
			return nil
		}
		return c.shard.unlessRewritten(read(dst, first))
	})
}

// integer returns the value of an integer column, and its inputs.
func (c member) integer(name string) (int64, source.Inputs, error) {
	column := c.shard.layout.columns[name]
	if column == nil || column.Kind != calc.Int {
		return 0, source.Inputs{}, c.shard.damaged(metadataName, "has no integer column %s", name)
	}
	v, err := c.shard.readNumbers(column, c.row, 1)
	if err != nil {
		return 0, source.Inputs{}, c.shard.unlessRewritten(err)
	}
	inputs, err := c.shard.columnInputs(column)
	return v.Ints[0], inputs, err
}

// scalars returns the value of each of the layout's columns, and their inputs. The
// value of a column that was not downloaded is nil.
func (c member) scalars() ([]any, source.Inputs, error) {
	s := c.shard
	c.warmColumns()
	values, inputs := make([]any, len(s.layout.scalars)), s.inputs
	row := rowReader{member: c}
	for i, column := range s.layout.scalars {
		if s.lacks(column.array) {
			inputs = inputs.And(source.Shape("without", column.Name))
			continue
		}
		var err error
		if values[i], err = row.value(column); err != nil {
			return nil, inputs, err
		}
		if i == 0 || column.array != s.layout.scalars[i-1].array {
			columnInputs, err := s.columnInputs(column)
			if err != nil {
				return nil, inputs, err
			}
			inputs = inputs.And(columnInputs)
		}
	}
	return values, inputs, nil
}

// warmColumns prefetches all arrays of a cold shard's columns in parallel. It
// ignores errors, since the reads that follow meet them again.
func (c member) warmColumns() {
	s := c.shard
	if s.isCached(labelsPart) {
		return
	}
	firsts := slices.CompactFunc(slices.Clone(s.layout.scalars), func(a, b *column) bool { return a.array == b.array })
	_ = parallel.For(len(firsts), len(firsts), func(i int) (err error) {
		if firsts[i].derive != nil {
			_, err = s.values(firsts[i], c.row, 1)
		} else {
			_, err = s.readNumbers(firsts[i], c.row, 1)
		}
		return err
	})
}

// columnInputs returns the source files behind a column. It skips damaged files,
// which a read of the column will report.
func (s *shard) columnInputs(column *column) (source.Inputs, error) {
	if column == nil || column.array == nil {
		return s.inputs, nil
	}
	var written source.Inputs
	a, err := s.open(column.array)
	if err == nil {
		written, err = a.inputsOf(0, array.Count(a.Shape()))
	}
	if !source.IsTemporary(err) {
		err = nil
	}
	return s.inputs.And(written), err
}

// A square is a span that holds a matrix over the calculation's basis.
type square struct {
	span
	nbas   int64
	inputs source.Inputs
}

// square reads a field's offsets and the size of the basis, in parallel if the shard
// is cold.
func (c member) square(f field) (square, error) {
	var q square
	tasks := []func() error{
		func() (err error) { q.span, err = c.span(f); return err },
		func() (err error) { q.nbas, q.inputs, err = c.integer("nbas"); return err },
	}
	limit := 1
	if !c.shard.isCached(offsetsPart + f.array.part) {
		c.warmMatrix(f)
		limit = len(tasks)
	}
	if nbas := c.shard.layout.columns["nbas"]; f.triangle && nbas != nil && c.shard.lacks(nbas.array) {
		tasks = tasks[:1] // nbas also follows from the length of the triangle
	}
	if err := parallel.For(len(tasks), limit, func(i int) error { return tasks[i]() }); err != nil {
		return q, err
	}
	if len(tasks) == 1 {
		q.nbas = int64(math.Sqrt(2 * float64(q.count)))
	}
	if !isBasisSize(q.nbas) {
		return q, c.shard.damaged("scalar_i", "row %d has nbas %d, want 1 to %d", c.row, q.nbas, calc.MaxBasis)
	}
	spanInputs, err := q.files()
	q.inputs = q.inputs.And(spanInputs)
	return q, err
}
