package zip

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec"
	"github.com/shardfs/shardfs/internal/codec/inflate"
	"github.com/shardfs/shardfs/internal/source"
)

// pageSize is the unit in which unpacked bytes are cached. An entry of up to one
// page is fetched in one request, and checked before any of it is served.
const pageSize = 256 << 10

// An entry is what the directory says about a file.
type entry struct {
	name                string
	header              int64 // the offset of its local header, which its data follows
	size, packedSize    int64
	large               *largeEntry // nil if it has one page
	crc                 uint32
	method              uint16
	isEncrypted, isLink bool
}

// methodNames are those of section 4.4.5 of the format's specification that are in use.
var methodNames = map[uint16]string{12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}

const deflate64 = 9

// deflateMethods are the supported compression methods, other than zip.Store.
var deflateMethods = map[uint16]struct {
	format *inflate.Format
	ratio  codec.Ratio
}{zip.Deflate: {inflate.Deflate, codec.DeflateRatio}, deflate64: {inflate.Deflate64, codec.Deflate64Ratio}}

func unreadable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", source.ErrUnreadable, fmt.Sprintf(format, args...))
}

var (
	errChecksum = unreadable("it fails its CRC-32, so the zip file is damaged")
	errDamaged  = unreadable("its data in the zip file is damaged")
)

// check refuses an entry that the directory shows to be unreadable.
func (e *entry) check(zipSize int64) error {
	deflate, isDeflated := deflateMethods[e.method]
	switch {
	case e.isEncrypted:
		return unreadable("it is encrypted; unzip it first")
	case e.method != zip.Store && !isDeflated:
		return unreadable("it is compressed with %s, and only stored and deflated entries are supported; unzip it first",
			cmp.Or(methodNames[e.method], fmt.Sprint("method ", e.method)))
	case e.header < 0 || e.header > zipSize-headerSize || e.packedSize > zipSize-headerSize-e.header:
		return unreadable("it lies outside the zip file, which is damaged")
	case e.method == zip.Store && e.size != e.packedSize, isDeflated && deflate.ratio.Check(e.packedSize, e.size) != nil:
		return unreadable("its %d bytes in the zip file cannot hold the %d that are claimed", e.packedSize, e.size)
	case e.size == 0 && e.crc != 0: // an empty entry is never read, so check it here
		return errChecksum
	}
	return nil
}

// An object is an entry that has passed its check, as a [source.Object].
type object struct {
	archive *Archive
	*entry
}

func (o object) Info() source.Info { return o.archive.fileInfo(o.entry) }
func (o object) CloseIdle()        {}

func (o object) Read(_ context.Context, ranges []source.Range) (total int, err error) {
	if o.large != nil && o.method == zip.Store {
		err = o.readStored(ranges)
	} else {
		err = o.readPages(ranges)
	}
	if errors.Is(err, fs.ErrNotExist) { // the zip file is gone, which must not look like an absent entry
		err = source.ErrStale
	}
	if err != nil {
		return 0, err
	}
	for _, r := range ranges {
		total += len(r.Data)
	}
	return total, nil
}

// Announce implements [source.Announcer]. It does not read the entry's header to find
// the data, but assumes that the header has the usual length.
func (o object) Announce(_ context.Context, offset, length int64) {
	if o.method == zip.Store {
		o.archive.file.Announce(o.header+offset, length+int64(headerSize+len(o.name)+usualExtras))
	}
}

func (o object) readPages(ranges []source.Range) error {
	for _, r := range ranges {
		for dst, off := r.Data, r.Offset; len(dst) > 0; {
			page, err := o.page(off / pageSize)
			if err != nil {
				return err
			}
			n := copy(dst, page.Bytes()[off%pageSize:])
			page.Release()
			dst, off = dst[n:], off+int64(n)
		}
	}
	return nil
}

func (o object) page(number int64) (*cache.Entry, error) {
	if o.large != nil {
		return o.inflatedPage(number)
	}
	// Key by position, since a damaged directory may give two entries the same header.
	key := cache.Key{Owner: o.archive.owner, Part: int64(o.archive.search(o.name))}
	return o.archive.cache.Bytes(key, int(o.size), o.readWhole)
}

// headerSize is that of an entry's header without its name and its extra fields.
// Only the header itself tells their length, which is seldom over usualExtras.
const headerSize, usualExtras = 30, 128

// The offsets in a header of the lengths of the name and of the extra fields.
const nameLengthAt, extraLengthAt = 26, 28

// dataAfter returns where the entry's data starts, given its header.
func (o object) dataAfter(header []byte) (int64, error) {
	start := o.header + headerSize + int64(binary.LittleEndian.Uint16(header[nameLengthAt:])) + int64(binary.LittleEndian.Uint16(header[extraLengthAt:]))
	if !bytes.HasPrefix(header, []byte(entrySignature)) || o.packedSize > o.archive.file.Size()-start {
		return 0, unreadable("its header in the zip file is damaged")
	}
	return start, nil
}

// readWhole unpacks an entry of one page, whose header and data it fetches together.
func (o object) readWhole(dst []byte) error {
	file := o.archive.file
	fetched := make([]byte, min(int64(headerSize+len(o.name)+usualExtras)+min(o.packedSize, 2*pageSize), file.Size()-o.header))
	if _, err := file.ReadAt(fetched, o.header); err != nil {
		return err
	}
	start, err := o.dataAfter(fetched)
	if err != nil {
		return err
	}
	packed := io.NewSectionReader(file, start, o.packedSize)
	if skip := start - o.header; skip+o.packedSize <= int64(len(fetched)) {
		packed = io.NewSectionReader(bytes.NewReader(fetched), skip, o.packedSize)
	}
	if o.method == zip.Store {
		_, err = io.ReadFull(packed, dst)
	} else {
		_, err = o.inflate(dst, deflateMethods[o.method].format.Start(), packed)
	}
	if err == nil && crc32.ChecksumIEEE(dst) != o.crc {
		return errChecksum
	}
	return err
}
