package report

import (
	"bufio"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"github.com/shardfs/shardfs/internal/calc"
)

// rowGroupSize bounds the rows that are held in memory.
const rowGroupSize = 1 << 16

type parquetTable struct {
	w       *parquet.GenericWriter[any]
	columns []*calc.Column
}

// mayBeAbsent reports whether a column of integers or flags needs nulls for missing
// values.
func mayBeAbsent(c *calc.Column) bool {
	return (c.Kind == calc.Int || c.Kind == calc.Flag) && !c.HasSentinel
}

// orderedGroup keeps the user's order of columns, which parquet.Group sorts.
type orderedGroup struct {
	parquet.Group
	columns []*calc.Column
}

func (g orderedGroup) Fields() []parquet.Field {
	position := func(field parquet.Field) int {
		return slices.IndexFunc(g.columns, func(c *calc.Column) bool { return c.Name == field.Name() })
	}
	return slices.SortedFunc(slices.Values(g.Group.Fields()), func(a, b parquet.Field) int { return position(a) - position(b) })
}

func newParquet(w *bufio.Writer, columns []*calc.Column) encoder {
	float := parquet.Optional(parquet.Leaf(parquet.DoubleType))
	types := map[calc.Kind]parquet.Node{
		calc.Float:  float,
		calc.Int:    parquet.Int(64),
		calc.Flag:   parquet.Leaf(parquet.BooleanType),
		calc.Vector: parquet.List(float),
		calc.Text:   parquet.String(),
		calc.Words:  parquet.List(parquet.String()),
	}
	group := orderedGroup{parquet.Group{}, columns}
	for _, column := range columns {
		group.Group[column.Name] = types[column.Kind]
		if mayBeAbsent(column) {
			group.Group[column.Name] = parquet.Optional(types[column.Kind])
		}
	}
	schema := parquet.NewSchema("calculation", group)
	return parquetTable{parquet.NewGenericWriter[any](w, schema, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(rowGroupSize)), columns}
}

func (t parquetTable) write(values []calc.Values, count int) error {
	rows := make([]parquet.Row, count)
	for i := range rows {
		for k := range values {
			value := values[k].At(i)
			if !isUTF8(value) {
				return fmt.Errorf("the %s %q is not UTF-8, which Parquet needs; leave that column out, or choose another format", t.columns[k].Name, value)
			}
			switch value := value.(type) {
			case []float64:
				rows[i] = appendList(rows[i], value, k)
			case []string:
				rows[i] = appendList(rows[i], value, k)
			case nil:
				rows[i] = append(rows[i], parquet.NullValue().Level(0, 0, k))
			default:
				definition := 0
				if mayBeAbsent(t.columns[k]) {
					definition = 1
				}
				rows[i] = append(rows[i], leaf(value, 0, definition, k))
			}
		}
	}
	_, err := t.w.WriteRows(rows)
	return err
}

// isUTF8 reports whether all text in a value is valid.
func isUTF8(value any) bool {
	switch value := value.(type) {
	case string:
		return utf8.ValidString(value)
	case []string:
		return !slices.ContainsFunc(value, func(word string) bool { return !utf8.ValidString(word) })
	}
	return true
}

// leaf returns a Parquet value with its levels. definition is the level of the list or row
// that holds it. A missing float becomes null rather than NaN. Parquet's statistics ignore
// NaN, and readers use them to skip rows, so a filter could otherwise return the wrong
// rows.
func leaf(value any, repetition, definition, column int) parquet.Value {
	if float, isFloat := value.(float64); isFloat {
		if math.IsNaN(float) {
			return parquet.NullValue().Level(repetition, definition, column)
		}
		definition++
	}
	return parquet.ValueOf(value).Level(repetition, definition, column)
}

// appendList adds the items with the repetition and definition levels of a list.
func appendList[T any](row parquet.Row, items []T, column int) parquet.Row {
	if len(items) == 0 {
		return append(row, parquet.NullValue().Level(0, 0, column))
	}
	for i, item := range items {
		row = append(row, leaf(item, min(i, 1), 1, column))
	}
	return row
}

func (t parquetTable) close() error { return t.w.Close() }
