package report

import (
	"bufio"
	"io"
	"path"
	"slices"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// Path is the column that holds a calculation's path in the tree.
var Path = &calc.Column{Name: "path", Kind: calc.Text}

// SavedPath is the name in a table of a calculation's own scalar "path", since [Path] has
// that name already.
const SavedPath = "path~"

// An encoder writes rows in one format.
type encoder interface {
	// write writes some rows. values has one element for each column.
	write(values []calc.Values, rows int) error
	close() error
}

// formats are the encoders by name.
var formats = map[string]func(*bufio.Writer, []*calc.Column) encoder{
	"csv":     newCSV,
	"jsonl":   func(w *bufio.Writer, columns []*calc.Column) encoder { return jsonLines{w, columns} },
	"parquet": newParquet,
}

// IsFormat reports whether a Table can be written in the format.
func IsFormat(name string) bool { return formats[name] != nil }

// A Table writes a row for each calculation.
type Table struct {
	// Progress, if set, counts the rows that have been written.
	Progress *progress.Bar

	out     *bufio.Writer
	encoder encoder
	columns []*calc.Column
	log     *omission.Log
}

// NewTable starts a table. It asks log before it leaves out a damaged shard.
func NewTable(w io.Writer, format string, columns []*calc.Column, log *omission.Log) *Table {
	out := bufio.NewWriter(w)
	shown, taken := make([]*calc.Column, len(columns)), map[string]bool{Path.Name: true}
	for i, column := range columns {
		shown[i] = new(*column)
		if column != Path {
			shown[i].Name = takeName(column.Name, taken)
		}
	}
	return &Table{out: out, encoder: formats[format](out, shown), columns: columns, log: log}
}

// takeName returns a name for a column that no earlier one has, and marks it as taken.
func takeName(name string, taken map[string]bool) string {
	name = filename.Free(name, func(name string) bool { return taken[name] })
	taken[name] = true
	return name
}

// Fit returns the columns with their types widened, where needed, to hold the values of a
// listing too.
func Fit(columns []*calc.Column, listing *calc.Listing) ([]*calc.Column, error) {
	layouts, err := listing.Layouts()
	columns = slices.Clone(columns)
	for i, column := range columns {
		for _, layout := range layouts {
			own := layout.Column(column.Name)
			if column != Path && own != nil {
				columns[i] = calc.Wider(columns[i], own)
			}
			// Only OMol25 shows a missing value as -1.
			if columns[i].HasSentinel && (!layout.IsOMol25 || own != nil && !own.HasSentinel && !own.IsNull) {
				columns[i] = &calc.Column{Name: column.Name, Kind: columns[i].Kind}
			}
		}
	}
	return columns, err
}

// Add writes the rows of a dataset's listing.
func (t *Table) Add(dataset *calc.Dataset, listing *calc.Listing) error {
	for runs := range slices.Chunk(listing.Runs(0, listing.Len()), parallel.IO) {
		values := make([][]calc.Values, len(runs))
		err := parallel.For(len(runs), len(runs), func(i int) (err error) {
			if values[i], err = t.read(dataset, runs[i]); err != nil {
				return t.log.LeaveOut("the rows of this shard", err)
			}
			return nil
		})
		for i := 0; i < len(runs) && err == nil; i++ {
			if values[i] != nil {
				err = t.encoder.write(values[i], runs[i].To-runs[i].From)
			}
			t.Progress.Add(int64(runs[i].Len()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) read(dataset *calc.Dataset, run calc.Run) (values []calc.Values, err error) {
	values = make([]calc.Values, len(t.columns))
	for k, column := range t.columns {
		if column == Path {
			values[k] = Path.Missing(run.To - run.From)
			for i := range values[k].Texts {
				values[k].Texts[i] = path.Join(dataset.TreePath(), run.Name(i))
			}
		} else if values[k], err = run.Scalars(column); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Close ends the table.
func (t *Table) Close() error {
	if err := t.encoder.close(); err != nil {
		return err
	}
	return t.out.Flush()
}

type jsonLines struct {
	w       *bufio.Writer
	columns []*calc.Column
}

func (j jsonLines) write(values []calc.Values, rows int) error {
	object := make(pyjson.Object, len(values))
	for i := range rows {
		for k := range values {
			object[k] = pyjson.Member{Key: j.columns[k].Name, Value: values[k].At(i)}
		}
		if _, err := j.w.Write(append(pyjson.Append(j.w.AvailableBuffer(), object), '\n')); err != nil {
			return err
		}
	}
	return nil
}

func (jsonLines) close() error { return nil }
