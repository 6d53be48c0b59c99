package calcs

import (
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// tables returns the directory with a file for each column of a dataset.
func (v *view) tables(d *calc.Dataset, listing *calc.Listing) (views.Dir, error) {
	folder := tree.NewFolder(d.ModTime())
	if d.ShardCount() == 0 {
		return folder, nil
	}
	rows, err := listing.Inputs()
	if err != nil {
		return nil, err
	}
	folder.Version = rows.Portable()
	folder.AddFile("names.txt", func() (views.File, error) { return namesFile(listing, rows, d.ModTime()), nil })
	if listing.Len() == 0 {
		return folder, nil
	}
	layouts, err := listing.Layouts()
	if err != nil || len(layouts) == 0 {
		return folder, err
	}
	for _, column := range append(slices.Clip(calc.Union(layouts).Columns), calc.Formula) {
		if column.Name == calc.DatasetName.Name || strings.HasPrefix(column.Name, calc.OrbitalPrefix) || listing.Lacks(column) {
			continue
		}
		column, ok := arrayColumn(column, layouts)
		if !ok {
			continue
		}
		folder.AddFile(filename.Of(column.Name)+".npy", func() (views.File, error) { return columnFile(listing, rows, column) })
	}
	return folder, nil
}

// arrayColumn returns the column in a type that can hold the value of every calculation,
// if there is one. Values that differ in type or length are no damage, so they must not make
// an export fail: they are just in scalars.json, as nested objects are.
func arrayColumn(column *calc.Column, layouts []*calc.Layout) (typed *calc.Column, ok bool) {
	needsNaN := hasGaps(column, layouts)
	for _, l := range layouts {
		own := l.Column(column.Name)
		if l.HasArrayFor(column) || own != nil && (!column.Holds(own) || own.HasLargeInteger && needsNaN) {
			return nil, false
		}
	}
	if needsNaN {
		return &calc.Column{Name: column.Name, Kind: calc.Float}, true
	}
	return column, true
}

// hasGaps reports whether some calculations lack a value of an integer or flag column that
// has no sentinel to mark that.
func hasGaps(column *calc.Column, layouts []*calc.Layout) bool {
	isLacking := func(l *calc.Layout) bool { own := l.Column(column.Name); return own == nil || own.Kind != column.Kind }
	hasSentinel := column.HasSentinel && calc.CountOMol25(layouts) == len(layouts)
	return (column.Kind == calc.Int || column.Kind == calc.Flag) && !hasSentinel && slices.ContainsFunc(layouts, isLacking)
}

// A tableColumn is one column over all shards of a listing.
type tableColumn struct {
	listing *calc.Listing
	column  *calc.Column
	dtype   npy.DType
}

func columnFile(listing *calc.Listing, rows source.Inputs, column *calc.Column) (views.File, error) {
	runs := listing.Runs(0, listing.Len())
	parts, widths := make([]source.Inputs, len(runs)), make([]int, len(runs))
	err := parallel.For(len(runs), parallel.IO, func(i int) (err error) {
		parts[i], err = runs[i].ColumnInputs(column)
		if err != nil || column.Kind != calc.Text {
			return err
		}
		values, err := runs[i].Values(column)
		for _, text := range values.Texts {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	t := &tableColumn{listing: listing, column: column, dtype: array.Float64}
	shape := []int64{int64(listing.Len())}
	switch column.Kind {
	case calc.Int:
		t.dtype = array.Int64
	case calc.Flag:
		t.dtype = array.Bool
	case calc.Text:
		t.dtype = array.TextType(slices.Max(widths))
	case calc.Vector:
		shape = append(shape, int64(column.Width))
	}
	// The type is an input of its own, since calculations outside the selection can change it.
	inputs := rows.And(parts...).And(source.Shape(column.Kind))
	return tree.ArrayFile(runs[0].Shard.Cache(), array.New(t.dtype, shape, t.read), inputs), nil
}

func (t *tableColumn) read(dst []byte, first int64) error {
	width, size := max(t.column.Width, 1), t.dtype.Size
	start, end := int(first), int(first)+len(dst)/size
	runs := t.listing.Runs(start/width, (end+width-1)/width)
	return parallel.For(len(runs), parallel.IO, func(i int) error {
		values, err := runs[i].Values(t.column)
		if err != nil {
			return err
		}
		base := runs[i].From * width
		for k := max(start, base); k < min(end, runs[i].To*width); k++ {
			putValue(dst[(k-start)*size:][:size], &values, k-base)
		}
		return nil
	})
}

func putValue(element []byte, values *calc.Values, i int) {
	switch values.Kind {
	case calc.Int:
		array.As[int64](element)[0] = values.Ints[i]
	case calc.Flag:
		element[0] = byte(values.Ints[i])
	case calc.Text:
		array.PutText(element, values.Texts[i])
	default:
		array.As[float64](element)[0] = values.Floats[i]
	}
}

// nameLines is names.txt. It remembers where every markInterval-th line starts.
type nameLines struct {
	listing *calc.Listing
	marks   []int64
	size    int64
}

const markInterval = 256

func namesFile(listing *calc.Listing, rows source.Inputs, timeIfEmpty time.Time) views.File {
	if listing.Len() == 0 {
		return tree.BytesFile(nil, source.TimeOnly(timeIfEmpty))
	}
	lines := &nameLines{listing: listing}
	for i := range listing.Len() {
		if i%markInterval == 0 {
			lines.marks = append(lines.marks, lines.size)
		}
		lines.size += int64(len(listing.Name(i)) + 1)
	}
	return &tree.File{Content: lines, From: rows}
}

func (l *nameLines) Size() int64 { return l.size }

func (l *nameLines) ReadAt(dst []byte, off int64) (int, error) {
	mark, exact := slices.BinarySearch(l.marks, off)
	if !exact {
		mark--
	}
	var line []byte
	skip, n := off-l.marks[mark], 0
	for i := mark * markInterval; n < len(dst); i++ {
		if i == l.listing.Len() {
			return n, io.EOF
		}
		line = append(append(line[:0], l.listing.Name(i)...), '\n')
		n += copy(dst[n:], line[min(skip, int64(len(line))):])
		skip = max(skip-int64(len(line)), 0)
	}
	return n, nil
}
