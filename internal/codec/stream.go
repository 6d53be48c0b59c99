package codec

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/shardfs/shardfs/internal/codec/inflate"
)

// Zlib decodes a zlib stream (RFC 1950) and checks its checksum.
func Zlib(dst, src []byte) (int, error) {
	n, err := inflate.Zlib(dst, src)
	return named("zlib", n, err)
}

// Gzip decodes one or more gzip members (RFC 1952) and checks their checksums.
func Gzip(dst, src []byte) (int, error) {
	n, err := inflate.Gzip(dst, src)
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
		total += n
		switch {
		case total > len(dst):
			return 0, ErrTooLong
		case errors.Is(err, io.EOF):
			return total, nil
		case err != nil:
			return 0, err
		}
	}
}
