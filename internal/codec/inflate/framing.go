package inflate

import (
	"bytes"
	"encoding/binary"
	"hash/adler32"
	"hash/crc32"
)

// deflateMethod is the only compression method that zlib and gzip define.
const deflateMethod = 8

// Zlib decodes src into the start of dst, and returns the number of bytes that
// it made. It may overwrite the rest of dst, and ignores what follows the stream.
func Zlib(dst, src []byte) (int, error) {
	const (
		headerSize    = 2
		methodMask    = 0x8f // includes the bit that asks for a window over 32 KiB
		hasDictionary = 0x20
	)
	if len(src) < headerSize || src[0]&methodMask != deflateMethod || src[1]&hasDictionary != 0 || binary.BigEndian.Uint16(src)%31 != 0 {
		return 0, ErrDamaged
	}
	switch n, trailer, err := inflate(dst, src, headerSize); {
	case err != nil:
		return 0, err
	case len(trailer) < adler32.Size:
		return 0, ErrDamaged
	case binary.BigEndian.Uint32(trailer) != adler32.Checksum(dst[:n]):
		return 0, errChecksum
	default:
		return n, nil
	}
}

// Gzip is like [Zlib] for one or more gzip members. Only zeros may follow a
// member, as in Python's gzip module.
func Gzip(dst, src []byte) (total int, err error) {
	const trailerSize = 8 // a CRC-32 and the decoded size
	for more := true; more; more = len(src) > 0 {
		start, ok := gzipHeaderSize(src)
		if !ok {
			return 0, ErrDamaged
		}
		n, rest, err := inflate(dst[total:], src, start)
		switch {
		case err != nil:
			return 0, err
		case len(rest) < trailerSize:
			return 0, ErrDamaged
		case binary.LittleEndian.Uint32(rest) != crc32.ChecksumIEEE(dst[total:total+n]), binary.LittleEndian.Uint32(rest[4:]) != uint32(n):
			return 0, errChecksum
		}
		total, src = total+n, bytes.TrimLeft(rest[trailerSize:], "\x00")
	}
	return total, nil
}

// gzipHeaderSize returns where the data of a member starts, and whether its header is valid.
func gzipHeaderSize(src []byte) (size int, ok bool) {
	const hasChecksum, hasExtra, hasName, hasComment = 1 << 1, 1 << 2, 1 << 3, 1 << 4
	size = 10
	if len(src) < size+2 || !bytes.HasPrefix(src, []byte{0x1f, 0x8b, deflateMethod}) {
		return 0, false
	}
	flags := src[3]
	if flags&hasExtra != 0 {
		size += 2 + int(binary.LittleEndian.Uint16(src[size:]))
	}
	for _, hasText := range []byte{hasName, hasComment} {
		if flags&hasText != 0 && size < len(src) {
			text, _, _ := bytes.Cut(src[size:], []byte{0})
			size += len(text) + 1
		}
	}
	if size+2 > len(src) {
		return 0, false
	}
	if flags&hasChecksum != 0 {
		return size + 2, binary.LittleEndian.Uint16(src[size:]) == uint16(crc32.ChecksumIEEE(src[:size]))
	}
	return size, true
}
