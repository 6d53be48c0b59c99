package omol

import (
	"fmt"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A Calc is one calculation.
type Calc struct {
	Shard *Shard
	Row   int
}

// An Array is one quantity of a calculation.
type Array struct {
	npy.Array
	Inputs source.Inputs
	// WorkingSet is how many bytes of the cache a sequential read keeps going
	// back to, or 0.
	WorkingSet int64
	// Prefetch, if set, decodes the working set until stop is closed.
	Prefetch func(stop <-chan struct{}) error
	// Fetch, if set, starts the download of the working set from a remote source.
	Fetch func() error
	// Retire, if set, says that the working set is no longer needed. RetireInner
	// is then set too, and keeps the part that neighbouring calculations share.
	Retire, RetireInner func()
	// Check, if set, must pass before any of the array is served. Each read calls
	// it too, but a file should call it when it is opened, to fail early.
	Check func() error
}

// Version identifies the calculation and its shard, whose attributes each run of
// the writer replaces.
func (c Calc) Version() source.Inputs {
	s := c.Shard
	return s.inputs.And(source.Shape(s.name, c.Row, s.names.at(c.Row)))
}

// Origin identifies the calculation within one mount, across refreshes.
func (c Calc) Origin() string {
	s := c.Shard
	return fmt.Sprintf("%s\x00%d\x00%s\x00%d", s.dir, c.Row, s.names.at(c.Row), s.writtenAs.SourceTime().UnixNano())
}

// A span is a calculation's rows of an array.
type span struct {
	*cuts
	first, count int64
}

func (c Calc) span(f Field) (span, error) {
	cuts, err := c.Shard.offsets(f.array)
	if err != nil {
		return span{}, err
	}
	return span{cuts, cuts.at[c.Row], cuts.at[c.Row+1] - cuts.at[c.Row]}, nil
}

func (s span) rowWidth() int64 { return array.Count(s.array.Shape()[1:]) }

func (s span) files() (source.Inputs, error) {
	written, err := s.array.inputsOf(s.first*s.rowWidth(), s.count*s.rowWidth())
	return s.inputs.And(written), err
}

// Rows returns how many rows of a field the calculation has.
func (c Calc) Rows(f Field) (int64, error) {
	s, err := c.span(f)
	return s.count, c.Shard.UnlessRewritten(err)
}

// maxAtoms keeps damaged offsets from making anyone allocate without bound.
const maxAtoms = 1 << 20

// Array returns the calculation's rows of a field.
func (c Calc) Array(f Field) (Array, error) {
	s, err := c.span(f)
	if err == nil && s.count > maxAtoms && f.array.offsets == c.Shard.Layout.Coords.array.offsets {
		err = c.Shard.Damaged(f.array.offsets.name, "gives row %d %d atoms, over the limit of %d", c.Row, s.count, maxAtoms)
	}
	if err != nil {
		return Array{}, c.Shard.UnlessRewritten(err)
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
		return Array{}, err
	}
	return c.checkedArray(s.array.DType(), shape, inputs, read)
}

// readColumns reads from the array that some columns of a span make.
func (c Calc) readColumns(dst []byte, first int64, s span, columns []int) error {
	size := s.array.DType().Size
	rowSize := len(columns) * size
	row, skip := s.first+first/int64(len(columns)), int(first%int64(len(columns)))*size
	if skip == 0 && len(dst)%rowSize == 0 {
		return c.Shard.gather(dst, s.array, columns, row)
	}
	rows := make([]byte, (skip+len(dst)+rowSize-1)/rowSize*rowSize)
	err := c.Shard.gather(rows, s.array, columns, row)
	copy(dst, rows[skip:])
	return err
}

// checkedArray makes an Array whose reads fail once the shard has been rewritten.
func (c Calc) checkedArray(dtype npy.DType, shape []int64, inputs source.Inputs, read func([]byte, int64) error) (Array, error) {
	return Array{Inputs: inputs, Array: array.New(dtype, shape, func(dst []byte, first int64) error {
		if len(dst) == 0 {
			return nil
		}
		return c.Shard.UnlessRewritten(read(dst, first))
	})}, c.Shard.UnlessRewritten(nil)
}

// Int returns the value of an integer column, and its inputs.
func (c Calc) Int(name string) (int64, source.Inputs, error) {
	column := c.Shard.Layout.columns[name]
	if column == nil || column.Kind != Int {
		return 0, source.Inputs{}, c.Shard.Damaged(metadataName, "has no integer column %s", name)
	}
	v, err := c.Shard.readNumbers(column, c.Row, 1)
	if err != nil {
		return 0, source.Inputs{}, c.Shard.UnlessRewritten(err)
	}
	inputs, err := c.Shard.ColumnInputs(column)
	return v.Ints[0], inputs, err
}

// Scalars returns the value of each of the layout's Columns, and their
// inputs. The value of a column that was not downloaded is nil.
func (c Calc) Scalars() ([]any, source.Inputs, error) {
	s := c.Shard
	c.warmColumns()
	values, inputs := make([]any, len(s.Layout.Columns)), s.Inputs()
	row := rowReader{Calc: c}
	for i, column := range s.Layout.Columns {
		if s.lacks(column.array) {
			inputs = inputs.And(source.Shape("without", column.Name))
			continue
		}
		var err error
		if values[i], err = row.value(column); err != nil {
			return nil, inputs, err
		}
		if i == 0 || column.array != s.Layout.Columns[i-1].array {
			columnInputs, err := s.ColumnInputs(column)
			if err != nil {
				return nil, inputs, err
			}
			inputs = inputs.And(columnInputs)
		}
	}
	return values, inputs, nil
}

// warmColumns reads from all arrays of a cold shard's columns at once. Their
// errors come up again when they are read in turn.
func (c Calc) warmColumns() {
	s := c.Shard
	if s.isCached(labelsPart) {
		return
	}
	firsts := slices.CompactFunc(slices.Clone(s.Layout.Columns), func(a, b *Column) bool { return a.array == b.array })
	_ = parallel.For(len(firsts), len(firsts), func(i int) (err error) {
		if firsts[i].array == nil {
			_, err = s.Values(firsts[i], c.Row, 1)
		} else {
			_, err = s.readNumbers(firsts[i], c.Row, 1)
		}
		return err
	})
}

// ColumnInputs returns the source files behind a column. It passes
// over those that are damaged, which a read of the column will report.
func (s *Shard) ColumnInputs(like *Column) (source.Inputs, error) {
	column := s.Layout.columns[like.Name]
	var stored *packed
	if slices.Contains(DerivedColumns, column) {
		stored = s.Layout.AtomicNumbers.array
	} else if column != nil {
		stored = column.array
	}
	if stored == nil {
		return s.Inputs(), nil
	}
	var written source.Inputs
	a, err := s.open(stored)
	if err == nil {
		written, err = a.inputsOf(0, array.Count(a.Shape()))
	}
	if !source.IsTemporary(err) {
		err = nil
	}
	return s.Inputs().And(written), err
}

// MaxBasis is a hundred times the largest real basis.
const MaxBasis = 1 << 20

// A square is a span that holds a matrix over the calculation's basis.
type square struct {
	span
	nbas   int64
	inputs source.Inputs
}

// square reads a field's offsets and the size of the basis, together if the
// shard is cold.
func (c Calc) square(f Field) (square, error) {
	var q square
	tasks := []func() error{
		func() (err error) { q.span, err = c.span(f); return err },
		func() (err error) { q.nbas, q.inputs, err = c.Int("nbas"); return err },
	}
	limit := 1
	if !c.Shard.isCached(offsetsPart + f.array.part) {
		c.warmMatrix(f)
		limit = len(tasks)
	}
	if nbas := c.Shard.Layout.columns["nbas"]; f.triangle && nbas != nil && c.Shard.lacks(nbas.array) {
		tasks = tasks[:1] // the length of a triangle tells too
	}
	if err := parallel.For(len(tasks), limit, func(i int) error { return tasks[i]() }); err != nil {
		return q, err
	}
	if len(tasks) == 1 {
		q.nbas = int64(math.Sqrt(2 * float64(q.count)))
	}
	if !isBasisSize(q.nbas) {
		return q, c.Shard.Damaged("scalar_i", "row %d has nbas %d, want 1 to %d", c.Row, q.nbas, MaxBasis)
	}
	spanInputs, err := q.files()
	q.inputs = q.inputs.And(spanInputs)
	return q, err
}
