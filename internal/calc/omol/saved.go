package omol

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
)

// The saved index of a dataset holds a shardRecord for each shard. After indexMagic
// come frames, each a 32-bit length, a CRC-32C and that many bytes. A record is five
// frames: the digest of the attributes followed by the shard's name, its id in the
// manifest, its schema (empty if it equals the previous record's), and the Text and
// the Ends of its calculations' names.

// indexMagic must change whenever the format or the rules for names do.
const indexMagic = "shardfs index 5\n"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// readRecords returns the records by shard name, or nil if any part of r is damaged.
func readRecords(r *bufio.Reader, layouts *layoutSet) map[string]*shardRecord {
	if magic, _ := r.Peek(len(indexMagic)); string(magic) != indexMagic {
		return nil
	}
	_, _ = r.Discard(len(indexMagic)) // they are in the buffer
	frames := frameReader{r: r, layouts: layouts}
	records := make(map[string]*shardRecord)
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
	layout  *layout // of the last record
	buf     []byte
	failed  bool
}

// next returns a frame that is valid until the next call, or nil after a failure.
func (f *frameReader) next() []byte {
	var prefix [8]byte
	_, err := io.ReadFull(f.r, prefix[:])
	size := binary.LittleEndian.Uint32(prefix[:])
	f.failed = f.failed || err != nil || size > maxAttributesSize
	if f.failed {
		return nil
	}
	f.buf = slices.Grow(f.buf[:0], int(size))[:size]
	_, err = io.ReadFull(f.r, f.buf)
	f.failed = err != nil || crc32.Checksum(f.buf, castagnoli) != binary.LittleEndian.Uint32(prefix[4:])
	if f.failed {
		return nil
	}
	return f.buf
}

func (f *frameReader) record() *shardRecord {
	var r shardRecord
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
	r.layout = f.layout
	r.names.Text = string(f.next())
	r.names.Ends = slices.Clone(array.As[uint32](f.next()))
	ends := r.names.Ends
	if f.failed || r.layout == nil || !slices.IsSorted(ends) || len(ends) > 0 && int(ends[len(ends)-1]) != len(r.names.Text) {
		return nil
	}
	return &r
}

func writeRecords(to io.Writer, shards []*shard) error {
	w := bufio.NewWriterSize(to, 1<<20) // keeps its first error for Flush
	_, _ = w.WriteString(indexMagic)
	var last *layout
	for _, s := range shards {
		header := binary.LittleEndian.AppendUint64(nil, uint64(s.version))
		var schemaText []byte
		if s.layout != last {
			last, schemaText = s.layout, []byte(s.layout.text)
		}
		for _, frame := range [][]byte{append(header, s.name...), []byte(s.packID), schemaText, []byte(s.names.Text), array.Bytes(s.names.Ends)} {
			_, _ = w.Write(array.Bytes([]uint32{uint32(len(frame)), crc32.Checksum(frame, castagnoli)}))
			_, _ = w.Write(frame)
		}
	}
	return w.Flush()
}
