package query

import (
	"encoding/csv"
	"slices"
	"strings"
)

// An idTable describes a list that is a table with a header, such as a CSV file.
type idTable struct {
	separator rune
	header    string
	width     int   // of the header
	columns   []int // those that name a calculation, the most precise first
}

// findTable looks for a header among the first lines of text. It returns the table
// and the header's line number, or nil and 0.
func findTable(text string) (*idTable, int) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if t := parseHeader(line); t != nil {
			return t, number
		}
		if number > maxTitleLines {
			break
		}
	}
	return nil, 0
}

func parseHeader(line string) *idTable {
	for _, separator := range ",;\t" {
		t := &idTable{separator: separator, header: strings.TrimSpace(line)}
		fields, _ := t.reader(line).Read() // a line that cannot be parsed is not a header
		t.width = len(fields)
		if len(fields) == 1 && strings.ContainsAny(line, ",;\t") {
			continue
		}
		// A column called id may just number the rows, so it is used only if there is no
		// better one.
		for _, names := range [][]string{{"path", "rel_path", "calc_id"}, {"id"}} {
			for _, name := range names {
				for column, field := range fields {
					if strings.ReplaceAll(strings.ToLower(strings.TrimSpace(field)), " ", "_") == name {
						t.columns = append(t.columns, column)
					}
				}
			}
			if t.columns != nil {
				return t
			}
		}
	}
	return nil
}

// isHeader reports whether a line equals the header. It repeats where two tables
// were concatenated.
func (t *idTable) isHeader(line string) bool {
	return strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) == t.header
}

// title returns the item of a line above the header, which may be an id or a row.
func (t *idTable) title(number int, line string) idItem {
	item := newItem(number, title, line)
	if roleOf(line) == optional {
		item.role = optional
	}
	item.spellings = append(item.spellings, t.item(number, title, t.fieldsOf(line)).spellings...)
	return item
}

func (t *idTable) reader(text string) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = t.separator, -1, t.separator != '\t'
	return r
}

// row returns the items of the row at the start of text, and the rest of text. A row
// spans several lines only if its quotes are valid CSV.
func (t *idTable) row(number int, text string) (items []idItem, rest string) {
	line, rest, _ := strings.Cut(text, "\n")
	fields := t.fieldsOf(line)
	if strings.Contains(line, `"`) {
		r := t.reader(text)
		if record, err := r.Read(); err == nil {
			fields, rest = record, text[r.InputOffset():]
		}
	}
	role := roleOf(fields[0])
	if len(fields) == t.width && !slices.Contains(t.columns, 0) { // the first field is not an id, so it may look like a comment
		role = required
	}
	item := t.item(number, role, fields)
	if item.spellings == nil {
		item = newItem(number, misplaced, fields...)
	}
	items = append(items, item)
	for _, inside := range strings.Split(strings.TrimSuffix(text[:len(text)-len(rest)], "\n"), "\n")[1:] {
		number++
		items = append(items, t.item(number, misplaced, t.fieldsOf(inside)))
	}
	return items, rest
}

// fieldsOf splits a line at every separator, ignoring quotes.
func (t *idTable) fieldsOf(line string) []string { return strings.Split(line, string(t.separator)) }

func (t *idTable) item(number int, role role, fields []string) idItem {
	var texts []string
	for _, column := range t.columns {
		if column < len(fields) {
			texts = append(texts, fields[column])
		}
	}
	if texts == nil {
		texts = []string{strings.Join(fields, string(t.separator))}
	}
	return newItem(number, role, texts...)
}
