package query

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"github.com/shardfs/shardfs/internal/calc"
)

// maxIDListSize is large enough for every path of a store of ten million
// calculations.
const maxIDListSize = 2 << 30

// An IDList is a user's list of calculations. It keeps only the text, which takes
// far less memory than the parsed items would.
type IDList struct {
	file string
	text string
}

// A role says whether an item of a list has to name a calculation.
type role int

const (
	// A required item must name a calculation.
	required role = iota
	// An optional item, such as a comment, is ignored unless it names a calculation.
	optional
	// A title is a line above a table's header. It is optional, unless some title of
	// the list names a calculation. Then all titles are taken for ids, as happens when
	// two lists were concatenated.
	title
	// A misplaced item is a line within a quoted field, or a field of a row that has
	// no id. If it names a calculation, the list is probably malformed.
	misplaced
)

type idItem struct {
	line int
	role role
	// spellings are the ids that the item may mean. The first is the text as written.
	spellings []string
}

// ReadIDs reads a list of calc ids, rel_paths or paths in the tree: one on
// each line, or a table that has a calc_id or rel_path column.
func ReadIDs(file string, r io.Reader) (*IDList, error) {
	text, err := readText(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	if before, _, found := strings.Cut(text, "\x00"); found {
		return nil, fmt.Errorf("%s: is not text, since line %d has a NUL byte; save the list as plain text or CSV in UTF-8", file, strings.Count(before, "\n")+1)
	}
	return &IDList{file, text}, nil
}

var errListTooLarge = errors.New("is over the limit of 2 GiB")

// readText reads all of r as UTF-8, or as UTF-16 if it has that byte order mark. It
// refuses a file that is too large at once, and a stream when it passes the limit.
func readText(r io.Reader) (string, error) {
	var text strings.Builder
	if file, ok := r.(fs.File); ok {
		info, err := file.Stat()
		if err != nil {
			return "", err
		}
		if info.Size() > maxIDListSize {
			return "", errListTooLarge
		}
		text.Grow(int(info.Size()))
	}
	decoded := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	n, err := io.Copy(&text, io.LimitReader(decoded, maxIDListSize+1))
	if n > maxIDListSize {
		return "", errListTooLarge
	}
	return text.String(), err
}

// maxTitleLines is how many lines may stand above a table's header.
const maxTitleLines = 10

// items yields the list's lines or rows, without the blank ones.
func (l *IDList) items(yield func(idItem) bool) {
	t, headerLine := findTable(l.text)
	for number, rest := 1, l.text; rest != ""; {
		line, after, _ := strings.Cut(rest, "\n")
		var items []idItem
		switch {
		case t != nil && t.isHeader(line):
		case number < headerLine:
			items = []idItem{t.title(number, line)}
		case t == nil:
			items = []idItem{newItem(number, roleOf(line), line)}
		default:
			items, after = t.row(number, rest)
		}
		for _, item := range items {
			if item.spellings != nil && !yield(item) {
				return
			}
		}
		number, rest = number+strings.Count(rest[:len(rest)-len(after)], "\n"), after
	}
}

// notAnID matches a comment, a Markdown fence, a horizontal rule, and the label of a
// spreadsheet's row of totals.
var notAnID = regexp.MustCompile("^\\s*(#|```|[-=_*]{3,}\\s*$|(?i:(grand )?totals?|sum):?\\s*$)")

// roleOf returns the role of a line, given its first field.
func roleOf(first string) role {
	if notAnID.MatchString(first) {
		return optional
	}
	return required
}

// newItem returns an item with the spellings of all the texts.
func newItem(line int, role role, texts ...string) idItem {
	item := idItem{line: line, role: role}
	for _, text := range texts {
		item.spellings = append(item.spellings, unwrap(text)...)
	}
	return item
}

// invisible matches the colour escapes of grep and ls, and the byte order mark that
// cat leaves in the middle when it joins two lists.
var invisible = regexp.MustCompile("\x1b\\[[0-9;]*[mK]|\ufeff")

// unwrap returns the spellings of an id: first the text as written, and then with
// more and more removed of what editors and spreadsheets put around an id.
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
	spellings := []string{text, strings.TrimSpace(text), bare, plain, norm.NFC.String(plain), norm.NFD.String(plain)}
	for _, tier := range calc.Tiers { // a path inside a mount or an export
		if i := strings.LastIndex(plain, "/"+tier+"/"); i >= 0 {
			spellings = append(spellings, plain[i+1:])
		}
	}
	return slices.Compact(spellings)
}
