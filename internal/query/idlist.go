package query

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxIDListSize holds every path of a store of ten million calculations.
const maxIDListSize = 2 << 30

// An IDList is the calculations that a user has listed.
type IDList struct {
	file  string
	items []idItem
}

type idItem struct {
	line int
	// spellings are what the item may mean; the first is how it was written.
	spellings []string
}

// ReadIDs reads a list of calc ids, rel_paths or paths in the tree: one on
// each line, or a table that has a calc_id or rel_path column.
func ReadIDs(file string, r io.Reader) (*IDList, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxIDListSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(data) > maxIDListSize {
		return nil, fmt.Errorf("%s: is over the limit of 2 GiB", file)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s: is not text; save the list as plain text or CSV in UTF-8", file)
	}
	list := &IDList{file: file}
	if err := list.parse(text); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(list.items) == 0 {
		return nil, fmt.Errorf("%s: lists no ids", file)
	}
	return list, nil
}

// maxTitleLines is how many lines may stand above a table's header.
const maxTitleLines = 10

func (l *IDList) parse(text string) error {
	number, rest := 0, text
	for line := range strings.Lines(text) {
		number, rest = number+1, rest[len(line):]
		if number <= maxTitleLines+1 {
			if separator, column := findHeader(line); column >= 0 {
				return l.parseTable(rest, number, separator, column)
			}
		}
		l.add(number, strings.TrimSuffix(line, "\n"))
	}
	return nil
}

// findHeader returns the id column if line is the header of a table, or else -1.
func findHeader(line string) (separator rune, column int) {
	for _, name := range []string{"path", "rel_path", "calc_id"} {
		for _, separator := range ",;\t" {
			fields, _ := newCSVReader(line, separator).Read() // what cannot be parsed is no header
			column = slices.IndexFunc(fields, func(field string) bool {
				return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(field)), " ", "_") == name
			})
			if column >= 0 && (len(fields) > 1 || !strings.ContainsAny(line, ",;\t")) {
				return separator, column
			}
		}
	}
	return 0, -1
}

func newCSVReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

// parseTable keeps the lines above the header as items: a title is then
// reported as an unknown id, but no id is dropped as a title.
func (l *IDList) parseTable(text string, linesAbove int, separator rune, column int) error {
	r := newCSVReader(text, separator)
	r.LazyQuotes = true
	for {
		fields, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if line, _ := r.FieldPos(0); column < len(fields) {
			l.add(linesAbove+line, fields[column])
		} else {
			l.add(linesAbove+line, strings.Join(fields, string(separator)))
		}
	}
}

// add notes an item as it was written, and without what editors and
// spreadsheets put around it.
func (l *IDList) add(line int, text string) {
	bare := strings.TrimSpace(strings.TrimRight(strings.TrimSpace(text), ",;"))
	if bare == "" {
		return
	}
	for _, quote := range []string{`"`, `'`} {
		if len(bare) > 1 && strings.HasPrefix(bare, quote) && strings.HasSuffix(bare, quote) {
			bare = strings.ReplaceAll(bare[1:len(bare)-1], quote+quote, quote)
		}
	}
	// A leading apostrophe keeps a spreadsheet from taking an id for a formula.
	plain := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(bare, "'"), "./"), "/")
	l.items = append(l.items, idItem{line, slices.Compact([]string{text, strings.TrimSpace(text), bare, plain})})
}
