package omol

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/source"
)

// An indexFile saves the records of one dataset between runs. It is a cache:
// whatever does not fit is read from the shards again.
//
// After indexMagic come frames: a 32-bit length, a CRC-32C and that many bytes.
// Each record has five: the digest of its attributes with the shard's name, its
// id in a manifest, its schema (empty if it is that of the record before), its
// names, and their ends.
type indexFile struct {
	path    string // empty if nothing is saved
	layouts *layoutSet
}

// indexMagic changes with the format, and with the rules for names.
const indexMagic = "shardfs index 5\n"

// indexTurns bounds the index files in use, since each takes descriptors and
// hundreds of datasets may be indexed at once.
var indexTurns = make(chan struct{}, 4)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *Store) indexFile(c *contents) indexFile {
	if s.IndexDir == "" || len(c.shards) == 0 {
		return indexFile{}
	}
	digest := sha256.Sum256([]byte(c.shardsIn.dir.String()))
	return indexFile{path: filepath.Join(s.IndexDir, fmt.Sprintf("%x.index", digest[:16])), layouts: &s.layouts}
}

// load returns the sound records by shard name.
func (f indexFile) load() map[string]*record {
	if f.path == "" {
		return nil
	}
	indexTurns <- struct{}{}
	defer func() { <-indexTurns }()
	file, err := os.Open(f.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	return readRecords(bufio.NewReaderSize(file, 1<<20), f.layouts)
}

// readRecords returns nil unless all of r is sound.
func readRecords(r *bufio.Reader, layouts *layoutSet) map[string]*record {
	if magic, _ := r.Peek(len(indexMagic)); string(magic) != indexMagic {
		return nil
	}
	_, _ = r.Discard(len(indexMagic)) // they are in the buffer
	frames := frameReader{r: r, layouts: layouts}
	records := make(map[string]*record)
	for {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return records
		}
		next := frames.record()
		if next == nil {
			return nil
		}
		records[next.name] = next
	}
}

type frameReader struct {
	r       io.Reader
	layouts *layoutSet
	layout  *Layout // of the last record
	buf     []byte
	failed  bool
}

// next returns a frame that is valid until the next call, or nil after a failure.
func (f *frameReader) next() []byte {
	var prefix [8]byte
	_, err := io.ReadFull(f.r, prefix[:])
	size := binary.LittleEndian.Uint32(prefix[:])
	if f.failed = f.failed || err != nil || size > maxAttributesSize; f.failed {
		return nil
	}
	f.buf = slices.Grow(f.buf[:0], int(size))[:size]
	_, err = io.ReadFull(f.r, f.buf)
	if f.failed = err != nil || crc32.Checksum(f.buf, castagnoli) != binary.LittleEndian.Uint32(prefix[4:]); f.failed {
		return nil
	}
	return f.buf
}

func (f *frameReader) record() *record {
	var r record
	header := f.next()
	const digestSize = 8
	if len(header) < digestSize {
		return nil
	}
	r.version, r.name = source.Digest(binary.LittleEndian.Uint64(header)), string(header[digestSize:])
	r.packID = string(f.next())
	if text := f.next(); len(text) > 0 {
		var s schema
		if json.Unmarshal(text, &s) != nil {
			return nil
		}
		f.layout, _ = f.layouts.get(&s) // nil on failure
	}
	r.Layout = f.layout
	r.names.text = string(f.next())
	r.names.ends = slices.Clone(array.As[uint32](f.next()))
	ends := r.names.ends
	if f.failed || r.Layout == nil || !slices.IsSorted(ends) || len(ends) > 0 && int(ends[len(ends)-1]) != len(r.names.text) {
		return nil
	}
	return &r
}

// update saves the shards' records if they are not those that were loaded.
// Any number of processes may do so at once.
func (f indexFile) update(loaded map[string]*record, shards []*Shard) error {
	changed := len(loaded) != len(shards) || slices.ContainsFunc(shards, func(s *Shard) bool {
		return loaded[s.name] == nil || loaded[s.name].version != s.version
	})
	if f.path == "" || !changed {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	indexTurns <- struct{}{}
	defer func() { <-indexTurns }()
	return atomicfile.Write(f.path, atomicfile.Options{Mode: 0o600}, func(w io.Writer) error { return writeRecords(w, shards) })
}

func writeRecords(to io.Writer, shards []*Shard) error {
	w := bufio.NewWriterSize(to, 1<<20) // keeps its first error for Flush
	_, _ = w.WriteString(indexMagic)
	var layout *Layout
	for _, s := range shards {
		header := binary.LittleEndian.AppendUint64(nil, uint64(s.version))
		var schemaText []byte
		if s.Layout != layout {
			layout, schemaText = s.Layout, []byte(s.Layout.text)
		}
		for _, frame := range [][]byte{append(header, s.name...), []byte(s.packID), schemaText, []byte(s.names.text), array.Bytes(s.names.ends)} {
			_, _ = w.Write(array.Bytes([]uint32{uint32(len(frame)), crc32.Checksum(frame, castagnoli)}))
			_, _ = w.Write(frame)
		}
	}
	return w.Flush()
}
