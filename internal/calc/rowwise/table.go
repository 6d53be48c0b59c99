package rowwise

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// A table has the summaries of all calculations of a shard. It serves columns and
// file sizes.
type table struct {
	rows    []*summary     // nil for one that is damaged
	layouts []*calc.Layout // distinct
	inputs  []source.Inputs
	// faults has, by row, the errors that the log did not allow to be left out. It is
	// nil if there are none.
	faults  []error
	columns sync.Map // the calc.Values that have been asked for, by name
}

// An uncached carries a table with faults out of [cache.Value] as an error. That
// keeps it from being cached, since the faults may be gone the next time.
type uncached struct{ *table }

func (uncached) Error() string { return "some calculations are damaged" }

func (r *Reader) table() (*table, error) {
	t, err := cache.Value(r.Cache, cache.Key{Owner: r.owner, Part: -1}, r.readTable)
	if faulty, ok := errors.AsType[uncached](err); ok {
		return faulty.table, nil
	}
	return t, err
}

// RowsScanned implements [calc.RowCounter].
func (r *Reader) RowsScanned() int { return int(r.scanned.Load()) }

func (r *Reader) readTable() (*table, int, error) {
	count, keys, saved := len(r.seen), r.keys(), r.loadSummaries()
	t, faults := &table{rows: make([]*summary, count), inputs: make([]source.Inputs, count)}, make([]error, count)
	r.scanned.Store(0)
	err := parallel.For(count, r.workers(), func(row int) error {
		defer r.scanned.Add(1)
		t.inputs[row], _, faults[row] = r.version(row)
		if faults[row] == nil {
			t.rows[row], faults[row] = r.summarise(row, keys[row], t.inputs[row], saved[keys[row]])
		}
		if source.IsTemporaryOrStale(faults[row]) {
			return faults[row]
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	size, sound := 0, slices.DeleteFunc(slices.Clone(t.rows), func(s *summary) bool { return s == nil })
	seen := make(map[*calc.Layout]bool)
	for _, s := range sound {
		size += s.memory()
		if !seen[s.layout] {
			seen[s.layout], t.layouts = true, append(t.layouts, s.layout)
		}
	}
	if len(sound) != len(saved) || slices.ContainsFunc(sound, func(s *summary) bool { return saved[s.Key] != s }) {
		r.saveSummaries(sound, t.layouts)
	}
	for row, fault := range faults {
		if fault != nil && r.Log != nil {
			fault = r.Log.LeaveOut("the scalars of this calculation", fault)
		}
		if fault != nil {
			t.faults = withFault(t.faults, count, row, fault)
		}
	}
	if t.faults != nil {
		return nil, 0, uncached{t}
	}
	return t, size, nil
}

// column returns all rows' values of a stored column.
func (r *Reader) column(t *table, name string) calc.Values {
	if known, ok := t.columns.Load(name); ok {
		return known.(calc.Values)
	}
	cells := make([]*cell, len(t.rows))
	for row, s := range t.rows {
		if s != nil {
			cells[row] = s.cell(name)
		} else if name == calc.CalcID.Name { // a damaged calculation can still be chosen or excluded by name
			cells[row] = &cell{Column: *calc.CalcID, value: r.Names.At(row)}
		}
	}
	values := collect(cells, calc.CountOMol25(t.layouts) == len(t.layouts), r.Location)
	t.columns.Store(name, values)
	return values
}

// Layouts implements [calc.Reader]. Damage makes it fail only if every calculation
// is damaged.
func (r *Reader) Layouts() ([]*calc.Layout, error) {
	t, err := r.table()
	if err != nil {
		return nil, err
	}
	if len(t.layouts) == 0 {
		return nil, cmp.Or(t.faults...)
	}
	return t.layouts, nil
}

// Values implements [calc.Reader]. For a single sound row it reads only that
// calculation.
func (r *Reader) Values(column string, first, count int) (calc.Values, error) {
	if count == 1 {
		if v, err := r.value(column, first); err == nil || source.IsTemporaryOrStale(err) {
			return v, err
		}
	}
	t, err := r.table()
	if err != nil {
		return calc.Values{}, err
	}
	rows := make([]int32, count)
	for i := range rows {
		rows[i] = int32(first + i)
	}
	all := r.column(t, column)
	v := all.Pick(rows, 0)
	if calc.IsDerived(column) {
		v, _ = calc.Derive(column, count, func(i int) ([]int16, error) { return t.rows[first+i].numbers(), nil })
	}
	file := column + ".npy"
	for i, s := range t.rows[first : first+count] {
		switch {
		case s == nil && column == calc.CalcID.Name:
		case s == nil:
			if v.LeftOut == nil {
				v.LeftOut = make([]bool, count)
			}
			v.LeftOut[i] = true
		case s.size(file) == unreadable:
			_, fault := r.value(column, first+i)
			v.Faults = withFault(v.Faults, count, i, fault)
		case calc.IsDerived(column) && s.size(calc.AtomicNumbers) == calc.Absent:
			v.Faults = withFault(v.Faults, count, i, r.lacksAtoms(first+i, column))
		}
	}
	for i := 0; i < count && t.faults != nil && column != calc.CalcID.Name; i++ {
		if fault := t.faults[first+i]; fault != nil {
			v.Faults = withFault(v.Faults, count, i, fault)
		}
	}
	return v, nil
}

func (r *Reader) value(column string, row int) (calc.Values, error) {
	d, err := r.checked(row)
	if err != nil {
		return calc.Values{}, err
	}
	if find := d.later[column]; find != nil {
		text, err := find()
		return calc.Values{Column: calc.Column{Name: column, Kind: calc.Text}, Texts: []string{text}}, err
	}
	if i := slices.IndexFunc(d.cells, func(c cell) bool { return c.Name == column }); i >= 0 {
		return collect([]*cell{&d.cells[i]}, d.IsOMol25, func(int) string { return r.Location(row) }), nil
	}
	if f := d.file(column + ".npy"); f != nil && f.Err != nil {
		return calc.Values{}, f.Err
	}
	if !calc.IsDerived(column) {
		return calc.Values{}, nil
	}
	if d.file(calc.AtomicNumbers) == nil {
		return calc.Values{}, r.lacksAtoms(row, column)
	}
	return calc.Derive(column, 1, func(int) ([]int16, error) { return d.atomicNumbers() })
}

// lacksAtoms returns the error for a derived column without atomic numbers. An empty
// value would wrongly say that the molecule has no elements.
func (r *Reader) lacksAtoms(row int, column string) error {
	return fmt.Errorf("%s has no %s, which %s needs; export it again with that file", r.Location(row), calc.AtomicNumbers, column)
}

// ColumnInputs implements [calc.Reader].
func (r *Reader) ColumnInputs(_ string, first, count int) (source.Inputs, error) {
	if count == 1 {
		return r.Version(first, 1)
	}
	t, err := r.table()
	if err != nil {
		return source.Inputs{}, err
	}
	return source.Inputs{}.And(t.inputs[first : first+count]...), nil
}

// Sizes implements [calc.Measurer].
func (r *Reader) Sizes(path string, first, count int) ([]int64, error) {
	t, err := r.table()
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, count)
	for i, s := range t.rows[first : first+count] {
		if s == nil || s.size(path) == unreadable {
			return nil, uncached{}
		}
		sizes[i] = s.size(path)
	}
	return sizes, nil
}
