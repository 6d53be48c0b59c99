package query

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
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
	if before, _, found := strings.Cut(text, "\x00"); found {
		return nil, fmt.Errorf("%s: is not text, since line %d has a NUL byte; save the list as plain text or CSV in UTF-8", file, strings.Count(before, "\n")+1)
	}
	list := &IDList{file: file}
	if err := list.parse(text); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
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
			if separator, columns := findHeader(line); columns != nil {
				return l.parseTable(rest, number, separator, columns)
			}
		}
		l.add(number, strings.TrimSuffix(line, "\n"))
	}
	return nil
}

// findHeader returns the id columns, most precise first, if line is the header of a table.
func findHeader(line string) (separator rune, columns []int) {
	for _, separator := range ",;\t" {
		fields, _ := newCSVReader(line, separator).Read() // what cannot be parsed is no header
		if len(fields) == 1 && strings.ContainsAny(line, ",;\t") {
			continue
		}
		for _, name := range []string{"path", "rel_path", "calc_id"} {
			for column, field := range fields {
				if strings.ReplaceAll(strings.ToLower(strings.TrimSpace(field)), " ", "_") == name {
					columns = append(columns, column)
				}
			}
		}
		if columns != nil {
			return separator, columns
		}
	}
	return 0, nil
}

func newCSVReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

// parseTable keeps the lines above the header as items: a title is then
// reported as an unknown id, but no id is dropped as a title.
func (l *IDList) parseTable(text string, linesAbove int, separator rune, columns []int) error {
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
		var texts []string
		for _, column := range columns {
			if column < len(fields) {
				texts = append(texts, fields[column])
			}
		}
		if texts == nil {
			texts = []string{strings.Join(fields, string(separator))}
		}
		line, _ := r.FieldPos(0)
		l.add(linesAbove+line, texts...)
	}
}

// add notes an item that any of the texts may name.
func (l *IDList) add(line int, texts ...string) {
	item := idItem{line: line}
	for _, text := range texts {
		item.spellings = append(item.spellings, unwrap(text)...)
	}
	if item.spellings != nil {
		l.items = append(l.items, item)
	}
}

// invisible matches the colours of grep and ls, and the byte order mark that cat
// leaves in the middle when it joins two lists.
var invisible = regexp.MustCompile("\x1b\\[[0-9;]*[mK]|\ufeff")

// unwrap returns text as it was written, and then without more and more of what
// editors and spreadsheets put around an id.
func unwrap(text string) []string {
	bare := text
	if strings.ContainsAny(text, "\x1b\ufeff") {
		bare = invisible.ReplaceAllString(text, "")
	}
	bare = strings.TrimSpace(strings.TrimRight(strings.TrimSpace(bare), ",;"))
	if bare == "" {
		return nil
	}
	for _, quote := range []string{`"`, `'`} {
		if len(bare) > 1 && strings.HasPrefix(bare, quote) && strings.HasSuffix(bare, quote) {
			bare = strings.ReplaceAll(bare[1:len(bare)-1], quote+quote, quote)
		}
	}
	// A leading apostrophe keeps a spreadsheet from taking an id for a formula.
	plain := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(bare, "'"), "./"), "/")
	// macOS writes an accent as a character of its own, and other systems do not.
	return slices.Compact([]string{text, strings.TrimSpace(text), bare, plain, norm.NFC.String(plain), norm.NFD.String(plain)})
}
