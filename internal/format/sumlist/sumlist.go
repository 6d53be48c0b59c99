// Package sumlist reads and writes the checksum lists of an export, in the
// format of GNU sha256sum.
package sumlist

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A Sum is the SHA-256 of a file.
type Sum = [sha256.Size]byte

// An Entry is one line of a list. Its path is relative to the list's folder.
type Entry struct {
	Path string
	Sum  Sum
}

var (
	escaper   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
)

// Line returns the entry as a line. If the path has to be escaped, the line
// starts with a backslash.
func (e Entry) Line() string {
	if escaped := escaper.Replace(e.Path); escaped != e.Path {
		return fmt.Sprintf("\\%x  %s\n", e.Sum, escaped)
	}
	return fmt.Sprintf("%x  %s\n", e.Sum, e.Path)
}

// ErrMalformed is wrapped by the error for a line that is not a valid entry.
var ErrMalformed = errors.New("is not a SHA-256 and a path inside the folder")

func parseLine(line string) (e Entry, ok bool) {
	line, escaped := strings.CutPrefix(line, `\`)
	digits, rest, _ := strings.Cut(line, " ")
	sum, err := hex.DecodeString(digits)
	if err != nil || len(sum) != len(e.Sum) || rest == "" || rest[0] != ' ' && rest[0] != '*' {
		return e, false
	}
	e.Sum, e.Path = Sum(sum), rest[1:]
	if escaped {
		e.Path = unescaper.Replace(e.Path)
	}
	return e, filepath.IsLocal(e.Path)
}

// Read yields the entries of the list at path. It goes on after a line that is
// malformed, and ends after any other error.
func Read(path string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		defer file.Close()
		Parse(file, path)(yield)
	}
}

// Parse is like [Read], for a list that is already open. Its errors start with path.
func Parse(list io.Reader, path string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		lines := bufio.NewScanner(list) // its limit of 64 KiB is above that of a path
		for number := 1; lines.Scan(); number++ {
			var malformed error
			entry, ok := parseLine(lines.Text())
			if !ok {
				malformed = fmt.Errorf("%s: line %d %w", path, number, ErrMalformed)
			}
			if lines.Text() != "" && !yield(entry, malformed) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(Entry{}, fmt.Errorf("%s: %w", path, err))
		}
	}
}

// OfFile returns the sum and the size of the regular file at path.
func OfFile(path string) (Sum, int64, error) { return OfFileShown(path, nil) }

// OfFileShown is [OfFile] with its progress shown on a bar, which may be nil.
func OfFileShown(path string, bar *progress.Bar) (Sum, int64, error) {
	// Opening a named pipe would wait for ever.
	var transfer *progress.Transfer
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return Sum{}, 0, fmt.Errorf("%s: is not a regular file", path)
	} else if err == nil {
		transfer = bar.Transfer(info.Size())
		defer transfer.End()
	}
	file, err := os.Open(path)
	if err != nil {
		return Sum{}, 0, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(hash, transfer), file)
	return Sum(hash.Sum(nil)), size, err
}

const (
	wholeName = "SHA256SUMS"
	partName  = wholeName + ".%d-of-%d"
)

// Name returns the file name of a part's list.
func Name(part parallel.Part) string {
	if part.Count == 1 {
		return wholeName
	}
	return fmt.Sprintf(partName, part.Index, part.Count)
}

// PartOf is the inverse of [Name].
func PartOf(name string) (part parallel.Part, ok bool) {
	if !strings.HasPrefix(name, wholeName) { // a quick test first, for folders of millions of names
		return part, false
	}
	part.Count = 1
	_, _ = fmt.Sscanf(name, partName, &part.Index, &part.Count) // checked by writing the name back
	return part, Name(part) == name && part.Index >= 0 && part.Index < part.Count && part.Count <= parallel.MaxParts
}

// Find returns the parts that have a list in dir. A dir that does not exist has none.
func Find(dir string) ([]parallel.Part, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var parts []parallel.Part
	for _, entry := range entries {
		if part, ok := PartOf(entry.Name()); ok {
			parts = append(parts, part)
		}
	}
	return parts, err
}

// MissingParts returns an error for each export in parts that has left some of its lists
// in dir, but not all. The error names the first missing list.
func MissingParts(dir string, lists []parallel.Part) (faults []error) {
	present := make(map[int][]int) // the indexes, by the number of parts
	for _, list := range lists {
		present[list.Count] = append(present[list.Count], list.Index)
	}
	for _, count := range slices.Sorted(maps.Keys(present)) {
		indexes, first := present[count], 0
		slices.Sort(indexes)
		for first < len(indexes) && indexes[first] == first {
			first++
		}
		if first < count {
			name := Name(parallel.Part{Index: first, Count: count})
			faults = append(faults, fmt.Errorf("%s %w: it lacks %s, so %d of %d parts have not finished", dir, omission.ErrIncomplete, name, count-len(indexes), count))
		}
	}
	return faults
}
