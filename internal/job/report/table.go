package report

import (
	"bufio"
	"io"
	"path"
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// Path is the column that holds a calculation's path in the tree.
var Path = &omol.Column{Name: "path", Kind: omol.Text}

// An encoder writes rows in one format.
type encoder interface {
	// write writes rows of which values holds one column each.
	write(values []omol.Values, rows int) error
	close() error
}

// formats are the encoders by name.
var formats = map[string]func(*bufio.Writer, []*omol.Column) encoder{
	"csv":     newCSV,
	"jsonl":   func(w *bufio.Writer, columns []*omol.Column) encoder { return jsonLines{w, columns} },
	"parquet": newParquet,
}

// IsFormat reports whether a Table can be written in the format.
func IsFormat(name string) bool { return formats[name] != nil }

// A Table writes a row for each calculation.
type Table struct {
	out     *bufio.Writer
	encoder encoder
	columns []*omol.Column
	log     *omission.Log
}

// NewTable starts a table. It asks log before it leaves out a damaged shard.
func NewTable(w io.Writer, format string, columns []*omol.Column, log *omission.Log) *Table {
	out := bufio.NewWriter(w)
	return &Table{out: out, encoder: formats[format](out, columns), columns: columns, log: log}
}

// Add writes the rows of a dataset's listing.
func (t *Table) Add(dataset *omol.Dataset, listing *omol.Listing) error {
	for runs := range slices.Chunk(listing.Runs(0, listing.Len()), parallel.IO) {
		values := make([][]omol.Values, len(runs))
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
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) read(dataset *omol.Dataset, run omol.Run) (values []omol.Values, err error) {
	values = make([]omol.Values, len(t.columns))
	for k, column := range t.columns {
		if column == Path {
			values[k] = Path.Missing(run.To - run.From)
			for i := range values[k].Texts {
				values[k].Texts[i] = path.Join(dataset.TreePath(), run.Name(i))
			}
		} else if values[k], err = run.Values(column); err != nil {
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
	columns []*omol.Column
}

func (j jsonLines) write(values []omol.Values, rows int) error {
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
