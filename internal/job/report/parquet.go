package report

import (
	"bufio"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/shardfs/shardfs/internal/omol"
)

// rowGroupSize bounds the rows that are held in memory.
const rowGroupSize = 1 << 16

type parquetTable struct{ w *parquet.GenericWriter[any] }

// orderedGroup keeps the user's order of columns, which parquet.Group sorts.
type orderedGroup struct {
	parquet.Group
	columns []*omol.Column
}

func (g orderedGroup) Fields() []parquet.Field {
	position := func(field parquet.Field) int {
		return slices.IndexFunc(g.columns, func(c *omol.Column) bool { return c.Name == field.Name() })
	}
	return slices.SortedFunc(slices.Values(g.Group.Fields()), func(a, b parquet.Field) int { return position(a) - position(b) })
}

func newParquet(w *bufio.Writer, columns []*omol.Column) encoder {
	types := map[omol.Kind]parquet.Node{
		omol.Float:  parquet.Leaf(parquet.DoubleType),
		omol.Int:    parquet.Int(64),
		omol.Flag:   parquet.Leaf(parquet.BooleanType),
		omol.Vector: parquet.List(parquet.Leaf(parquet.DoubleType)),
		omol.Text:   parquet.String(),
		omol.Words:  parquet.List(parquet.String()),
	}
	group := orderedGroup{parquet.Group{}, columns}
	for _, column := range columns {
		group.Group[column.Name] = types[column.Kind]
	}
	schema := parquet.NewSchema("calculation", group)
	return parquetTable{parquet.NewGenericWriter[any](w, schema, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(rowGroupSize))}
}

func (t parquetTable) write(values []omol.Values, count int) error {
	rows := make([]parquet.Row, count)
	for i := range rows {
		for k := range values {
			switch value := values[k].At(i).(type) {
			case []float64:
				rows[i] = appendList(rows[i], value, k)
			case []string:
				rows[i] = appendList(rows[i], value, k)
			default:
				rows[i] = append(rows[i], parquet.ValueOf(value).Level(0, 0, k))
			}
		}
	}
	_, err := t.w.WriteRows(rows)
	return err
}

// appendList adds the items with the repetition and definition levels of a list.
func appendList[T any](row parquet.Row, items []T, column int) parquet.Row {
	if len(items) == 0 {
		return append(row, parquet.NullValue().Level(0, 0, column))
	}
	for i, item := range items {
		row = append(row, parquet.ValueOf(item).Level(min(i, 1), 1, column))
	}
	return row
}

func (t parquetTable) close() error { return t.w.Close() }
