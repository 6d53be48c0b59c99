package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

// This file has the checks that SQLite skips for a database that it treats as immutable.

const (
	magic      = "SQLite format 3\x00"
	headerSize = 100
)

// ErrNotSQLite means that a file does not start as a database does.
var ErrNotSQLite = errors.New("is no SQLite database")

// Extensions are the usual file name extensions of SQLite databases.
var Extensions = []string{".db", ".db3", ".sqlite", ".sqlite3"}

// HasExtension reports whether a name ends in one of the [Extensions].
func HasExtension(name string) bool {
	return slices.Contains(Extensions, strings.ToLower(path.Ext(name)))
}

// checkHeader refuses a file that is shorter than its header says. SQLite would
// notice only once it needs one of the missing pages.
func checkHeader(file *source.File) error {
	header := make([]byte, min(file.Size(), headerSize))
	if _, err := file.ReadAt(header, 0); err != nil {
		return err
	}
	if len(header) > 0 && len(bytes.Trim(header, "\x00")) == 0 && HasExtension(file.Name()) {
		file.Forget(0, headerSize)
		return fmt.Errorf("%s: starts with zeros, as a download does that has not finished", file.Name())
	}
	if !bytes.HasPrefix(header, []byte(magic)) {
		return fmt.Errorf("%s %w", file.Name(), ErrNotSQLite)
	}
	want := int64(512) // the smallest page
	if len(header) == headerSize {
		pageSize := int64(binary.BigEndian.Uint16(header[16:]))
		if pageSize == 1 {
			pageSize = 1 << 16
		}
		want = max(want, pageSize)
		// The page count is valid only if the change counter equals the version-valid-for number.
		if bytes.Equal(header[24:28], header[92:96]) {
			want = max(want, pageSize*int64(binary.BigEndian.Uint32(header[28:])))
		}
	}
	if file.Size() < want {
		return fmt.Errorf("%s: is an SQLite database of %d bytes, but has only %d of them; its download or its copy has not finished", file.Name(), want, file.Size())
	}
	return nil
}

// checkJournals refuses a database that has a journal or a write-ahead log beside it.
// Such a database may lack some transactions, or hold half of one.
func checkJournals(at source.Path) error {
	names := []string{path.Join("..", at.Base())}
	if _, isLocal := at.Source().Backend().(source.Resolver); isLocal && !at.IsNested() {
		names = []string{at.String()}
		// SQLite writes a journal beside the file that a link leads to.
		if target, err := filepath.EvalSymlinks(at.String()); err == nil && target != at.String() {
			names = append(names, target)
		}
	}
	for _, name := range names {
		for _, suffix := range []string{"-wal", "-journal"} {
			journal, err := at.Follow(name + suffix)
			if err != nil { // a URL names the database itself
				var ok bool
				journal, ok = at.WithSuffix(suffix)
				// Without an extension the URL may be no file name, and a server could
				// answer anything for a longer one.
				if !ok || !HasExtension(at.Base()) {
					continue
				}
			}
			if err := checkJournal(at, journal); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkJournal refuses a journal that exists, unless it is empty or starts with zeros.
// In some modes SQLite leaves it like that after a commit.
func checkJournal(at, journal source.Path) error {
	file, err := journal.Open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.CloseIdle()
	start := make([]byte, min(file.Size(), 8))
	if _, err := file.ReadAt(start, 0); err != nil || len(bytes.Trim(start, "\x00")) == 0 {
		return err
	}
	return fmt.Errorf("%s may be incomplete, since it has the journal %s beside it. Wait for its writer to end. If that has crashed, run PRAGMA quick_check on the file with SQLite, which takes the journal in", at, journal)
}
