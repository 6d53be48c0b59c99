package codec

import "fmt"

// A Ratio is the most bytes that one byte of a format can decode to. A size in a header
// or in metadata is checked against it before memory is allocated, so that a damaged
// file takes no more memory than a valid one of its size could.
type Ratio float64

// Each ratio follows from the format's cheapest way to repeat a byte, so no valid data exceeds it.
const (
	SnappyRatio    Ratio = 22      // 64 bytes from 3
	LZ4Ratio       Ratio = 255     // each further byte of a match's length adds 255
	BloscLZRatio   Ratio = 255     // as in LZ4
	DeflateRatio   Ratio = 1032    // 258 bytes from 2 bits
	Deflate64Ratio Ratio = 29128   // 65,538 bytes from 18 bits
	ZstdRatio      Ratio = 1 << 15 // a block of 128 KiB from 4 bytes
	Bzip2Ratio     Ratio = 1 << 22 // a block of 46 MB from over 11 bytes
)

// Check returns an error if stored bytes are too few to decode to size bytes.
func (r Ratio) Check(stored, size int64) error {
	if float64(size) > float64(stored)*float64(r) {
		return fmt.Errorf("%d stored bytes cannot decode to the %d that are claimed", stored, size)
	}
	return nil
}
