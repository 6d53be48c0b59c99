package rowwise

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A summary is what a table and the saved index keep of one version of a calculation.
// A selection needs few of its columns, so they are parsed only on demand.
type summary struct {
	Key     string
	Version source.Digest
	// Cells has the JSON of each column of the layout, with a separator after each.
	Cells   string
	Sizes   []int64 // of the files of the layout's quantities, or unreadable
	Numbers []int16

	layout *calc.Layout
}

// separator is a byte that cannot occur in JSON.
const separator = "\x00"

// unreadable is the size of a file with a [File.Err].
const unreadable = calc.Absent - 1

// cell returns the value of a column, or nil.
func (s *summary) cell(name string) *cell {
	rest := s.Cells
	for _, column := range s.layout.Columns {
		text, after, _ := strings.Cut(rest, separator)
		if column.Name == name && text != "" {
			c, _ := parseCell(pyjson.Raw(text))
			c.Column = *column
			return &c
		}
		rest = after
	}
	return nil
}

// size returns the size of a quantity's file, or [calc.Absent], or unreadable.
func (s *summary) size(path string) int64 {
	if i := slices.IndexFunc(s.layout.Quantities, func(q calc.Quantity) bool { return q.Path == path }); i >= 0 {
		return s.Sizes[i]
	}
	return calc.Absent
}

// numbers returns the atomic numbers. The nil summary has none.
func (s *summary) numbers() []int16 {
	if s == nil {
		return nil
	}
	return s.Numbers
}

// memory returns about how many bytes the summary takes in a table, with its parsed columns.
func (s *summary) memory() int {
	const fixedSize, cellSize = 200, 16
	return fixedSize + len(s.Key) + len(s.Cells) + cellSize*len(s.layout.Columns) + 8*len(s.Sizes) + 2*len(s.Numbers)
}

// keys returns the key of each row in the saved index. The key is the row's name,
// which does not change when other rows are added or removed. For a duplicate name
// the row number is appended.
func (r *Reader) keys() []string {
	keys, isTaken := make([]string, len(r.seen)), make(map[string]bool, len(r.seen))
	for row := range keys {
		keys[row] = r.Names.At(row)
		if isTaken[keys[row]] {
			keys[row] += "/" + strconv.Itoa(row)
		}
		isTaken[keys[row]] = true
	}
	return keys
}

// summarise returns the summary of a calculation. It reuses saved if that is up to
// date. own is the calculation's version, without its basis file.
func (r *Reader) summarise(row int, key string, own source.Inputs, saved *summary) (*summary, error) {
	if saved != nil {
		if version, err := r.versionOf(saved, own); err == nil && version == saved.Version {
			return saved, nil
		}
	}
	d, err := r.readRecord(row)
	if err != nil {
		return nil, err
	}
	cells, err := d.allCells()
	if err != nil {
		return nil, err
	}
	s := &summary{Key: key, layout: d.layout}
	if len(cells) < len(d.cells) {
		s.layout = r.Options.Layouts.of(cells, d.layout.Quantities, r.HasBasis, d.IsOMol25)
	}
	var texts []byte
	for _, c := range cells {
		texts = append(append(texts, c.text...), separator...)
	}
	s.Cells = string(texts)
	for _, f := range d.Files {
		s.Sizes = append(s.Sizes, f.size())
	}
	if s.Version, err = r.versionOf(s, own); err != nil {
		return nil, err
	}
	if s.Numbers, err = d.atomicNumbers(); err != nil {
		return nil, err
	}
	return s, nil
}

// versionOf returns the digest of a calculation's own files and of its basis file.
func (r *Reader) versionOf(s *summary, own source.Inputs) (source.Digest, error) {
	if r.BasisFile == nil {
		return own.Exact(), nil
	}
	var name string
	if c := s.cell(calc.BasisName.Name); c != nil {
		name, _ = c.value.(string)
	}
	file, err := r.BasisFile(name)
	return own.And(file).Exact(), err
}

func (f *File) size() int64 {
	switch {
	case f.Err != nil:
		return unreadable
	case calc.IsArray(f.Path):
		return npy.NewFile(f.Array).Size()
	}
	return array.Count(f.Shape())
}

func (d *checkedRecord) atomicNumbers() ([]int16, error) {
	f := d.file(calc.AtomicNumbers)
	if f == nil {
		return nil, nil
	}
	return array.Slice[int16](f.Array, 0, f.Shape()[0])
}

// An index is the saved form of a table's sound rows.
type index struct {
	Layouts []*calc.Layout
	Rows    []*summary
	// LayoutOf has the position of each row's layout.
	LayoutOf []int
}

// indexMagic must change whenever the type index or the meaning of a record does.
const indexMagic = "shardfs calculations 6\n"

func (r *Reader) saveSummaries(rows []*summary, layouts []*calc.Layout) {
	saved, positions := index{Layouts: layouts, Rows: rows}, make(map[*calc.Layout]int)
	for i, l := range layouts {
		positions[l] = i
	}
	for _, s := range rows {
		saved.LayoutOf = append(saved.LayoutOf, positions[s.layout])
	}
	r.Index.SaveValue(indexMagic, saved)
}

// loadSummaries returns the saved summaries by key, or nil if the file is missing or
// damaged.
func (r *Reader) loadSummaries() map[string]*summary {
	var saved index
	if !r.Index.LoadValue(indexMagic, &saved) || len(saved.LayoutOf) != len(saved.Rows) {
		return nil
	}
	for i, l := range saved.Layouts {
		saved.Layouts[i] = r.Options.Layouts.intern(*l)
	}
	byKey := make(map[string]*summary, len(saved.Rows))
	for i, s := range saved.Rows {
		position := saved.LayoutOf[i]
		if position < 0 || position >= len(saved.Layouts) || len(s.Sizes) != len(saved.Layouts[position].Quantities) {
			return nil
		}
		s.layout, byKey[s.Key] = saved.Layouts[position], s
	}
	return byKey
}
