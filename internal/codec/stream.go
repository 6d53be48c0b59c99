package codec

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/shardfs/shardfs/internal/codec/inflate"
)

// Zlib decodes a zlib stream (RFC 1950) and checks its checksum.
func Zlib(dst, src []byte) (int, error) {
	n, err := inflate.Zlib(dst, src)
	if errors.Is(err, inflate.ErrTooLong) {
		return named("zlib", 0, ErrTooLong)
	}
	return n, err
}

// gzipReaders are pooled, since each has a window and tables of about 40 KiB.
var gzipReaders sync.Pool

// Gzip decodes one or more gzip members (RFC 1952) and checks their checksums.
func Gzip(dst, src []byte) (int, error) {
	r, pooled := gzipReaders.Get().(*gzip.Reader)
	if !pooled {
		r = new(gzip.Reader)
	}
	if err := r.Reset(bytes.NewReader(src)); err != nil {
		return named("gzip", 0, err)
	}
	defer gzipReaders.Put(r)
	n, err := drain(dst, r)
	return named("gzip", n, err)
}

// Bzip2 decodes one or more bzip2 streams and checks their checksums.
func Bzip2(dst, src []byte) (int, error) {
	n, err := drain(dst, bzip2.NewReader(bytes.NewReader(src)))
	return named("bz2", n, err)
}

// drain reads r to its end, where the checksum is. Unlike io.ReadFull it tells
// a stream that is cut off from one that is shorter than dst.
func drain(dst []byte, r io.Reader) (int, error) {
	for total := 0; ; {
		room := dst[total:]
		if len(room) == 0 {
			room = make([]byte, 1)
		}
		n, err := r.Read(room)
		switch total += n; {
		case total > len(dst):
			return 0, ErrTooLong
		case errors.Is(err, io.EOF):
			return total, nil
		case err != nil:
			return 0, err
		}
	}
}
