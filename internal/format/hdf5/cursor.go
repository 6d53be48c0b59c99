package hdf5

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"

	"github.com/shardfs/shardfs/internal/codec"
)

const (
	// undefined is the address of what has not been written.
	undefined = -1
	// maxLength keeps sums of addresses and lengths from overflowing.
	maxLength = 1 << 60
)

// A cursor parses one structure. After its first failure it yields only zeros,
// so a parser checks err once, at the end.
type cursor struct {
	file *file
	what string
	data []byte
	at   int
	err  error
	// origin is where data is in the file, or undefined if it is a part of another structure.
	origin int64
}

func (f *file) cursor(what string, data []byte) *cursor {
	return &cursor{file: f, what: what, data: data, origin: undefined}
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// require fails c unless ok. The message is the structure's name followed by complaint.
func (c *cursor) require(ok bool, complaint string) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("%s %s", c.what, complaint)
		c.file.forget(c.origin, int64(len(c.data)))
	}
}

func (c *cursor) left() int { return len(c.data) - c.at }

func (c *cursor) bytes(n int) []byte {
	c.require(n >= 0 && n <= c.left(), "is cut short")
	if c.err != nil {
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at : c.at]
}

func (c *cursor) skip(n int) { c.bytes(n) }

// uint reads a little-endian number of up to eight bytes.
func (c *cursor) uint(size int) uint64 { return littleEndian(c.bytes(size)) }

func (c *cursor) byte() int   { return int(c.uint(1)) }
func (c *cursor) uint16() int { return int(c.uint(2)) }
func (c *cursor) uint32() int { return int(c.uint(4)) }

// count reads a size, a count or an address, and fails if it is over maxLength.
func (c *cursor) count(size int) int64 {
	n := c.uint(size)
	c.require(n <= maxLength, "holds an absurd size or address")
	if c.err != nil {
		return 0
	}
	return int64(n)
}

// skipUndefined skips the next field and returns true if all its bits are set,
// which is how the format says that it has no value.
func (c *cursor) skipUndefined(size int) bool {
	if size == 0 || size > c.left() || littleEndian(c.data[c.at:c.at+size]) != math.MaxUint64>>(64-8*size) {
		return false
	}
	c.skip(size)
	return true
}

// optional is like count, for a field that may be undefined.
func (c *cursor) optional(size int) int64 {
	if c.skipUndefined(size) {
		return undefined
	}
	return c.count(size)
}

// limit reads how long an axis may grow. Writers are free to give any number,
// so one over maxLength is lowered to it instead of being refused.
func (c *cursor) limit() int64 {
	if c.skipUndefined(c.file.lengthSize) {
		return unlimited
	}
	return int64(min(c.uint(c.file.lengthSize), maxLength))
}

func (c *cursor) address() int64 { return c.optional(c.file.addressSize) }
func (c *cursor) length() int64  { return c.count(c.file.lengthSize) }

// version reads a version byte that must lie in a range.
func (c *cursor) version(oldest, newest int) int {
	version := c.byte()
	c.require(version >= oldest, "has an impossible version")
	if version > newest {
		c.fail(unsupportedf("%s version %d", c.what, version))
	}
	return version
}

func (c *cursor) signature(want string) {
	c.require(string(c.bytes(len(want))) == want, "lacks its signature")
}

// name reads text and its terminator, padded to a multiple of align.
func (c *cursor) name(align int) string {
	n := bytes.IndexByte(c.data[c.at:], 0)
	c.require(n >= 0, "has a name without an end")
	return string(untilNull(c.bytes(roundUp(n+1, align))))
}

// checksum reads a checksum, and verifies all the bytes before it.
func (c *cursor) checksum() {
	want := codec.Lookup3(c.data[:c.at], 0)
	c.require(c.uint(checksumSize) == uint64(want), "fails its checksum")
}

func littleEndian(data []byte) uint64 {
	var n uint64
	for i, b := range data {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func untilNull(text []byte) []byte {
	text, _, _ = bytes.Cut(text, []byte{0})
	return text
}

func ceilDiv[T int | int64](n, d T) T { return (n + d - 1) / d }
func roundUp(n, unit int) int         { return ceilDiv(n, unit) * unit }
func log2(n int64) int                { return bits.Len64(uint64(n)) - 1 }
func powerOfTwo(n int64) bool         { return n > 0 && n&(n-1) == 0 }

// encodedSize returns how many bytes the format uses for numbers up to limit.
func encodedSize(limit int64) int { return max(log2(limit), 0)/8 + 1 }
