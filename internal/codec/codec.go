// Package codec undoes the general-purpose compression that array formats
// use. Output goes into the caller's buffer and never past its length, so no
// input can make a decoder take more memory than its caller allowed.
package codec

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/codec/inflate"
)

// A Func decodes all of src into the start of dst, and returns the number of
// bytes that it made. It may overwrite the rest of dst. Every Func is safe for
// concurrent use.
type Func func(dst, src []byte) (int, error)

// ErrTooLong means that the output does not fit dst. The raw block formats,
// [LZ4] and [BloscLZ], cannot tell that from damage.
var ErrTooLong = inflate.ErrTooLong

// Exact decodes src, which must fill dst.
func Exact(decode Func, dst, src []byte) error {
	n, err := decode(dst, src)
	if err == nil && n != len(dst) {
		return WrongSize(int64(n), int64(len(dst)))
	}
	return err
}

// WrongSize returns the error for data that decodes to got bytes, not want.
func WrongSize(got, want int64) error {
	return fmt.Errorf("decodes to %d bytes where %d are expected", got, want)
}

// named puts the name of a format before its decoder's error.
func named(format string, n int, err error) (int, error) {
	if err != nil {
		return 0, fmt.Errorf("%s data: %w", format, err)
	}
	return n, nil
}
