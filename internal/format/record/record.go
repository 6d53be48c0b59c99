// Package record reads and writes the record that an export keeps in its folder. The
// record says which files export has written, and whether it has finished.
//
// The record is a folder of logs, one for each part of each export. A log only grows, by
// whole lines, so a kill can lose no more than its last line, and parts need no locks.
// docs/commands.md describes the format.
package record

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

const (
	// Folder is the name of the record in an export's folder.
	Folder = ".shardfs-export"
	// Format is the version of the record.
	Format = 1

	headerPrefix = "shardfs export record "
)

// Header is the first line of a log.
var Header = headerPrefix + strconv.Itoa(Format) + "\n"

// A Name identifies one log of a record.
type Name struct {
	// Plan is a digest of the sources and flags, on which all parts of one export must agree.
	Plan        source.Digest
	Part, Parts int
}

const nameFormat = "%016x.%d-of-%d"

// String returns the name of the log's file.
func (n Name) String() string { return fmt.Sprintf(nameFormat, n.Plan, n.Part, n.Parts) }

// ParseName is the inverse of [Name.String].
func ParseName(text string) (n Name, ok bool) {
	_, _ = fmt.Sscanf(text, nameFormat, &n.Plan, &n.Part, &n.Parts) // checked by writing the name back
	return n, n.String() == text && n.Part >= 0 && n.Part < n.Parts
}

// A Kind is the first word of a line.
type Kind string

// The kinds of line.
const (
	// Start begins a run, at a Time in nanoseconds.
	Start Kind = "start"
	// Asked follows Start, and has the digest of the run's Command.
	Asked Kind = "command"
	// Wrote says that export has made a file. It is logged before the file appears.
	Wrote Kind = "file"
	// Removed says that export has removed the file at a Path.
	Removed Kind = "gone"
	// Synced says that the first Count files of this run are on disk. None of them
	// had a ctime after Time.
	Synced Kind = "sync"
	// Done ends a run that has written all of its part.
	Done Kind = "done"
)

// A Line is one event. Its Kind says which other fields are set.
type Line struct {
	Kind        Kind
	Time, Count int64
	// Command is a digest of the sources' paths and the flags. Unlike [Name.Plan], it stays
	// the same when the sources change.
	Command source.Digest
	Path    string
	File
}

// A File describes a file as it was written.
type File struct {
	Size     int64
	Modified int64 // in whole seconds
	Inode    uint64
	// Inputs is the exact digest of the file's [source.Inputs].
	Inputs source.Digest
	// Version is the version of the set that the file belongs to, such as its
	// calculation, and Set is a hash of that set's path. Both are 0 outside a set.
	Version source.Digest
	Set     uint32
	CRC     uint32 // CRC-32C
}

// Append adds the line to text. All numbers have a fixed width, so that a dry run
// can tell the size of a log.
func (l Line) Append(text []byte) []byte {
	text = append(text, l.Kind...)
	switch l.Kind {
	case Start:
		text = fmt.Appendf(text, " %016x", uint64(l.Time))
	case Asked:
		text = fmt.Appendf(text, " %016x", l.Command)
	case Synced:
		text = fmt.Appendf(text, " %016x %016x", uint64(l.Time), l.Count)
	case Wrote:
		fields, _ := binary.Append(nil, binary.BigEndian, l.File) // cannot fail for a struct of integers
		text = hex.AppendEncode(append(text, ' '), fields)
		fallthrough
	case Removed:
		text = strconv.AppendQuote(append(text, ' '), l.Path)
	case Done:
	}
	return append(text, '\n')
}

func parseLine(text string) (l Line, ok bool) {
	kind, rest, _ := strings.Cut(text, " ")
	var err error
	l.Kind = Kind(kind)
	switch l.Kind {
	case Start, Synced, Done:
		_, _ = fmt.Sscanf(rest, "%x %x", &l.Time, &l.Count) // checked by writing the line back
		return l, string(l.Append(nil)) == text+"\n"
	case Asked:
		_, _ = fmt.Sscanf(rest, "%x", &l.Command) // checked by writing the line back
		return l, string(l.Append(nil)) == text+"\n"
	case Wrote:
		digits, path, _ := strings.Cut(rest, " ")
		l.File, ok = parseFile(digits)
		if !ok {
			return l, false
		}
		l.Path, err = strconv.Unquote(path)
	case Removed:
		l.Path, err = strconv.Unquote(rest)
	default:
		return l, false
	}
	return l, err == nil
}

// parseFile decodes the hexadecimal fields of a Wrote line. It avoids reflection, since
// a log may have millions of such lines.
func parseFile(digits string) (File, bool) {
	var data [48]byte
	if len(digits) != 2*len(data) {
		return File{}, false
	}
	_, err := hex.Decode(data[:], []byte(digits))
	word := func(i int) uint64 { return binary.BigEndian.Uint64(data[8*i:]) }
	return File{int64(word(0)), int64(word(1)), word(2), source.Digest(word(3)), source.Digest(word(4)), uint32(word(5) >> 32), uint32(word(5))}, err == nil
}

// formatOf returns the format that a header names, or 0 for any other line.
func formatOf(text string) (format int) {
	if number, isHeader := strings.CutPrefix(text, headerPrefix); isHeader {
		format, _ = strconv.Atoi(number) // a torn header gives 0
	}
	return format
}

// Read yields the lines of a log. It skips lines that a kill or a power failure has cut
// off. That is safe: at worst a file is unknown, or a run counts as unfinished.
func Read(log io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		r := bufio.NewReaderSize(log, 64<<10) // far above the length of a path
		for isTorn := false; ; {
			data, err := r.ReadSlice('\n')
			switch {
			case errors.Is(err, bufio.ErrBufferFull):
				isTorn = true
				continue
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(Line{}, err)
				return
			}
			text := string(data[:len(data)-1])
			if format := formatOf(text); format > Format {
				yield(Line{}, fmt.Errorf("is in format %d, and this version reads only format %d; use a later version of shardfs", format, Format))
				return
			}
			if line, ok := parseLine(text); ok && !isTorn && !yield(line, nil) {
				return
			}
			isTorn = false
		}
	}
}
