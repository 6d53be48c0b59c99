package zip

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/shardfs/shardfs/internal/source"
)

// Limits on the directory, which is kept in memory.
const (
	maxEntries       = 1 << 22
	maxDirectorySize = 512 << 20
	maxNameLength    = 4096
)

var (
	errTooManyEntries = fmt.Errorf("its number of entries is %w of %d", source.ErrTooLarge, maxEntries)
	errHugeDirectory  = fmt.Errorf("its directory is %w of %d bytes", source.ErrTooLarge, maxDirectorySize)
)

// parseDirectory returns the entries in stored order, and a reader that can locate their headers.
func (a *Archive) parseDirectory() ([]*zip.File, *directoryReader, error) {
	input := &directoryReader{file: a.file}
	directory, err := zip.NewReader(input, a.file.Size())
	switch {
	case input.failure != nil: // archive/zip ignores some read errors
		return nil, nil, input.failure
	case err != nil && !errors.Is(err, zip.ErrInsecurePath):
		a.file.Forget(a.file.Size()-maxDirectorySize, maxDirectorySize)
		return nil, nil, fmt.Errorf("%s: is a zip file without a sound directory at its end, so it is cut short, damaged or one part of several", a.file.Name())
	case len(directory.File) > maxEntries:
		return nil, nil, fmt.Errorf("%s: %w", a.file.Name(), errTooManyEntries)
	}
	input.window, input.locating = nil, true
	return directory.File, input, nil
}

func (a *Archive) readDirectory() error {
	files, input, err := a.parseDirectory()
	if err != nil {
		return err
	}
	a.entries = make([]entry, 0, len(files))
	for _, f := range slices.Backward(files) { // so that the last entry of a name wins
		if name, err := nameOf(f); err != nil {
			a.skip(f.Name, err.Error())
		} else if name != "" {
			a.entries = append(a.entries, newEntry(name, f, input.locate(f)))
		}
	}
	slices.SortStableFunc(a.entries, func(x, y entry) int { return strings.Compare(x.name, y.name) })
	a.entries = slices.CompactFunc(a.entries, func(x, y entry) bool { return x.name == y.name })
	a.dropShadowed()
	return nil
}

func (a *Archive) skip(name, reason string) {
	a.Skipped = append(a.Skipped, fmt.Errorf("%s: the entry %.200q %s: %w", a.file.Name(), name, reason, errors.ErrUnsupported))
}

// dropShadowed drops the files that have the name of a folder.
func (a *Archive) dropShadowed() {
	kept := make([]entry, 0, len(a.entries))
	for _, e := range a.entries {
		if !a.isFolder(e.name) {
			kept = append(kept, e)
		} else if e.size > 0 { // some programs write a folder as an empty file
			a.skip(e.name, "has the name of a folder")
		}
	}
	a.entries = kept
}

// nameOf returns an entry's path below the root, which ends in a slash for a
// folder and is empty for the root itself.
func nameOf(f *zip.File) (string, error) {
	name := f.Name
	if !utf8.ValidString(name) { // the format's default encoding is code page 437
		name, _ = charmap.CodePage437.NewDecoder().String(name)
	}
	name = withSlashes(name)
	switch {
	case len(name) > maxNameLength:
		return "", fmt.Errorf("has a name of over %d bytes", maxNameLength)
	case strings.Contains(name, "\x00"):
		return "", errors.New("has a name that no file can have")
	case strings.Contains("/"+name+"/", "/../"):
		return "", errors.New("has a name that leads out of its folder")
	}
	clean := path.Clean("/" + name)[1:]
	if clean != "" && (strings.HasSuffix(name, "/") || f.Mode().IsDir() && f.UncompressedSize64 == 0) {
		clean += "/"
	}
	return clean, nil
}

// withSlashes replaces backslashes with slashes. The format forbids them as separators,
// but Windows programs write them, whichever system they declare in the entry.
func withSlashes(name string) string { return strings.ReplaceAll(name, `\`, "/") }

func newEntry(name string, f *zip.File, header int64) entry {
	const encryptedFlag = 1
	e := entry{
		name: name, header: header, crc: f.CRC32, method: f.Method,
		size: int64(min(f.UncompressedSize64, math.MaxInt64)), packedSize: int64(min(f.CompressedSize64, math.MaxInt64)),
		isEncrypted: f.Flags&encryptedFlag != 0, isLink: f.Mode()&fs.ModeSymlink != 0,
	}
	if e.size > pageSize {
		e.large = &largeEntry{sum: checksum{size: e.size}}
	}
	return e
}

// A directoryReader turns the small reads of archive/zip into a few large ones.
type directoryReader struct {
	file    *source.File
	window  []byte
	start   int64 // of the window
	fetched int64
	failure error

	locating bool  // ReadAt reads nothing; see locate
	located  int64 // the offset of the last ReadAt
}

// The first read takes the last tailSize bytes, which hold the whole directory for up to
// about two thousand entries. A larger directory is read in steps of directoryStep.
const (
	tailSize      = 256 << 10
	directoryStep = 16 << 20
)

// locate returns the offset of an entry's header. archive/zip offers only DataOffset,
// which reads the header and so would cost a request for each entry. So locate calls it
// with reading turned off, and takes the offset that it tried to read.
func (r *directoryReader) locate(f *zip.File) int64 {
	_, _ = f.DataOffset() // always fails, since ReadAt only records the offset
	return r.located
}

func (r *directoryReader) ReadAt(dst []byte, off int64) (int, error) {
	size := r.file.Size()
	r.located = off
	if r.locating || off < 0 || off >= size {
		return 0, io.EOF
	}
	if end := min(off+int64(len(dst)), size); r.failure == nil && (off < r.start || end > r.start+int64(len(r.window))) {
		r.start = max(min(off, size-tailSize), 0)
		r.failure = r.fetch(min(directoryStep, size-r.start))
	}
	if r.failure == nil && claimsTooMany(r.window[off-r.start:]) {
		r.failure = fmt.Errorf("%s: %w", r.file.Name(), errTooManyEntries)
	}
	if r.failure != nil {
		return 0, r.failure
	}
	return bytes.NewReader(r.window).ReadAt(dst, off-r.start)
}

func (r *directoryReader) fetch(length int64) error {
	r.fetched += length
	if r.fetched > maxDirectorySize+tailSize {
		return fmt.Errorf("%s: %w", r.file.Name(), errHugeDirectory)
	}
	r.window = slices.Grow(r.window[:0], int(length))[:length]
	_, err := r.file.ReadAt(r.window, r.start)
	return err
}

// claimsTooMany reports whether record is the end record of a zip64 directory with over
// maxEntries entries. archive/zip would allocate for that count before reading any
// entry.
func claimsTooMany(record []byte) bool {
	const signature, countAt = "PK\x06\x06", 32
	return len(record) >= countAt+8 && bytes.HasPrefix(record, []byte(signature)) && binary.LittleEndian.Uint64(record[countAt:]) > maxEntries
}
