package report

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// csvTable gives each component of a vector a column of its own.
type csvTable struct {
	out *bufio.Writer
	w   *csv.Writer // shares out's buffer
}

func newCSV(out *bufio.Writer, columns []*calc.Column) encoder {
	var header []string
	taken := make(map[string]bool)
	for _, column := range columns {
		if column.Kind != calc.Vector {
			header = append(header, csvText(takeName(column.Name, taken)))
			continue
		}
		for i := range column.Width {
			header = append(header, csvText(takeName(fmt.Sprintf("%s_%d", column.Name, i), taken)))
		}
	}
	t := csvTable{out, csv.NewWriter(out)}
	_ = t.w.Write(header) // the writer keeps its error for close
	return t
}

func (t csvTable) write(values []calc.Values, rows int) error {
	var fields []string
	for i := range rows {
		fields = fields[:0]
		for k := range values {
			fields = appendFields(fields, values[k].At(i))
		}
		if len(fields) == 1 && fields[0] == "" {
			// Readers skip the blank line that encoding/csv would write.
			_, _ = t.out.WriteString(`""`)
		}
		if err := t.w.Write(fields); err != nil {
			return err
		}
	}
	return nil
}

func appendFields(fields []string, value any) []string {
	switch v := value.(type) {
	case float64:
		return append(fields, csvFloat(v))
	case []float64:
		for _, component := range v {
			fields = append(fields, csvFloat(component))
		}
		return fields
	case nil:
		return append(fields, "")
	case string:
		return append(fields, csvText(v))
	case []string:
		return append(fields, strings.Join(v, " "))
	default:
		return append(fields, fmt.Sprint(v))
	}
}

func csvFloat(f float64) string {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+")
	}
	return string(pyjson.AppendFloat(nil, f))
}

// csvText puts an apostrophe before text that a spreadsheet would run as a formula.
func csvText(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

func (t csvTable) close() error {
	t.w.Flush()
	return t.w.Error()
}
