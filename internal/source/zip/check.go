package zip

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// CheckFirst makes every entry pass its CRC-32 before any of it is served, at the price
// of reading all of it. It is for callers that must never see damaged data. Without it,
// a large damaged entry fails only once all of it has been read.
//
// It also checks the names in the directory, except on a server, where that would take a
// request for each entry.
func (a *Archive) CheckFirst() error {
	a.checksFirst.Store(true)
	if a.cache.Work.IsRemote() {
		return nil
	}
	files, input, err := a.parseDirectory()
	if err != nil {
		return err
	}
	headers := make([]int64, len(files))
	for i, f := range files {
		headers[i] = input.locate(f)
	}
	return parallel.For(len(files), parallel.IO, func(i int) error { return a.checkName(files[i].Name, headers[i]) })
}

// checkName compares a name in the directory with its copy in the entry's header. No
// checksum covers names, and a file with a damaged name would seem absent. Other damage
// to a header is reported when the entry is read.
func (a *Archive) checkName(name string, headerAt int64) error {
	if headerAt < 0 || headerAt > a.file.Size()-headerSize {
		return nil
	}
	header := make([]byte, min(int64(headerSize+len(name)+usualExtras), a.file.Size()-headerAt))
	if _, err := a.file.ReadAt(header, headerAt); err != nil || !bytes.HasPrefix(header, []byte(entrySignature)) {
		return err
	}
	own := string(header[headerSize:min(headerSize+int(binary.LittleEndian.Uint16(header[nameLengthAt:])), len(header))])
	// Some programs on Windows write the two in different encodings.
	isASCII := !strings.ContainsFunc(own, func(char rune) bool { return char > unicode.MaxASCII })
	if isASCII && withSlashes(own) != withSlashes(name) {
		return fmt.Errorf("%s: %w", a.file.Name(), unreadable("its entry %.200q is called %.200q in its directory, so it is damaged", own, name))
	}
	return nil
}
