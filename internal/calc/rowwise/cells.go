package rowwise

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// A cell is one calculation's value of a column.
type cell struct {
	calc.Column
	// value is an int64 for a flag too. It is nil for a JSON null, which fits any
	// kind.
	value any
	text  pyjson.Raw // the JSON that value was parsed from
}

// cellsOf returns the scalars that can be columns. The others, such as most nested
// objects, appear only in scalars.json.
func cellsOf(scalars []pyjson.RawMember, isOMol25 bool) []cell {
	cells := appendCells(make([]cell, 0, len(scalars)), "", scalars)
	if isOMol25 {
		for i := range cells {
			cells[i].Column = calc.OMol25Column(cells[i].Column)
		}
	}
	return cells
}

func appendCells(cells []cell, prefix string, scalars []pyjson.RawMember) []cell {
	for _, m := range scalars {
		name := prefix + m.Key
		if inner := name + "."; inner == calc.OrbitalPrefix || inner == calc.OrbitalFlagPrefix {
			if members, err := m.Value.Members(); err == nil {
				cells = appendCells(cells, inner, members)
				continue
			}
		}
		// A stored formula may be in any notation, so the derived column is used
		// instead.
		if c, ok := parseCell(m.Value); ok && !calc.IsDerived(name) {
			c.Name, c.IsNull, c.HasLargeInteger = name, c.value == nil, c.largeInteger() != ""
			cells = append(cells, c)
		}
	}
	return cells
}

// parseCell parses a JSON value. The text shows whether a number is an integer,
// since Python writes every float with a point or an exponent.
func parseCell(text pyjson.Raw) (c cell, ok bool) {
	of := func(kind calc.Kind, value any) cell { return cell{calc.Column{Kind: kind}, value, text} }
	switch text[0] {
	case 't':
		return of(calc.Flag, int64(1)), true
	case 'f':
		return of(calc.Flag, int64(0)), true
	case 'n':
		return of(calc.Float, nil), true
	case '"':
		value, ok := text.Text()
		return of(calc.Text, value), ok
	case '[':
		elements, _ := text.Elements()
		values := make([]float64, len(elements))
		for i, element := range elements {
			values[i], ok = parseFloat(element)
			if !ok {
				break
			}
		}
		return cell{calc.Column{Kind: calc.Vector, Width: len(values)}, values, text}, ok
	}
	if value, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return of(calc.Int, value), true
	}
	value, ok := parseFloat(text)
	return of(calc.Float, value), ok
}

func parseFloat(text pyjson.Raw) (float64, bool) {
	if text == "null" || text == "NaN" {
		return array.NaN(), true
	}
	value, err := strconv.ParseFloat(string(text), 64)
	return value, err == nil || errors.Is(err, strconv.ErrRange)
}

// largeInteger returns the first integer in the cell that a float would round, or "".
func (c *cell) largeInteger() pyjson.Raw {
	numbers := []pyjson.Raw{c.text}
	if c.Kind == calc.Vector {
		numbers, _ = c.text.Elements()
	}
	for _, text := range numbers {
		if !text.IsInteger() {
			continue
		}
		if value, _ := parseFloat(text); !calc.FitsFloat(value) {
			return text
		}
	}
	return ""
}

// collect returns the values of a column, given the cell of each calculation or nil.
// A calculation whose value does not fit those before it gets a fault. The column has a
// sentinel only if all the calculations follow OMol25.
func collect(cells []*cell, isAllOMol25 bool, location func(i int) string) calc.Values {
	var column *calc.Column
	for _, c := range cells {
		if c != nil && c.value != nil {
			column = calc.Wider(cmp.Or(column, &c.Column), &c.Column)
		}
	}
	if column == nil {
		return calc.Values{}
	}
	if !isAllOMol25 {
		column = new(*column)
		column.HasSentinel = false
	}
	v := column.Missing(len(cells))
	for i, c := range cells {
		switch {
		case c == nil || c.value == nil:
		case (v.Kind == calc.Float || v.Kind == calc.Vector) && c.HasLargeInteger:
			v.Faults = withFault(v.Faults, len(cells), i, fmt.Errorf("%s %w", location(i), calc.Rounded(c.Name, c.largeInteger())))
		case v.Kind == calc.Float && c.Kind != calc.Float && v.Holds(&c.Column):
			if !c.isSentinel() {
				v.Floats[i] = float64(c.value.(int64))
			}
		case c.Kind != v.Kind || c.Width != v.Width:
			v.Faults = withFault(v.Faults, len(cells), i, fmt.Errorf("%s has %v for %s, which has another type or length in other calculations", location(i), c.Kind, c.Name))
		default:
			put(&v, i, c)
		}
	}
	return v
}

func put(v *calc.Values, i int, c *cell) {
	switch value := c.value.(type) {
	case float64:
		v.Floats[i] = value
	case []float64:
		copy(v.Floats[i*v.Width:], value)
	case string:
		v.Texts[i] = value
	case int64:
		v.Ints[i] = value
		if v.Absent != nil {
			v.Absent[i] = false
		}
		if c.isSentinel() && !v.HasSentinel {
			if v.IsSentinel == nil {
				v.IsSentinel = make([]bool, len(v.Ints))
			}
			v.IsSentinel[i] = true
		}
	}
}

// isSentinel reports whether the value is the -1 that OMol25 stores for a missing integer.
func (c *cell) isSentinel() bool { return c.HasSentinel && c.value == int64(calc.MissingInt) }

// withFault sets faults[i], and first allocates count faults if the slice is nil.
func withFault(faults []error, count, i int, fault error) []error {
	if faults == nil {
		faults = make([]error, count)
	}
	faults[i] = fault
	return faults
}
