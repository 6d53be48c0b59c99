package array

import (
	"unicode/utf8"

	"github.com/shardfs/shardfs/npy"
)

// TextType returns the type of text of up to width characters.
func TextType(width int) npy.DType { return StringType(npy.Unicode, width) }

// StringType returns the type of strings up to a width. The kind is either
// [npy.Unicode], whose width counts characters, or [npy.Bytes].
func StringType(kind npy.Kind, width int) npy.DType {
	if kind == npy.Unicode {
		return npy.DType{Kind: kind, Size: 4 * max(width, 1)}
	}
	return npy.DType{Kind: kind, Size: max(width, 1)}
}

// PutString writes a string into one element of a [StringType] that is wide enough.
func PutString(kind npy.Kind, element []byte, text string) {
	if kind == npy.Unicode {
		PutText(element, text)
	} else {
		clear(element[copy(element, text):])
	}
}

// PutText is [PutString] for a [TextType].
func PutText(element []byte, text string) {
	chars := As[int32](element)
	n := 0
	for _, char := range text {
		chars[n] = char
		n++
	}
	clear(chars[n:])
}

// Text returns an array of strings, as wide as the longest.
func Text(shape []int64, text func(i int64) string) npy.Array {
	width := 0
	for i := range Count(shape) {
		width = max(width, utf8.RuneCountInString(text(i)))
	}
	dtype := TextType(width)
	return New(dtype, shape, func(dst []byte, first int64) error {
		for ; len(dst) > 0; dst, first = dst[dtype.Size:], first+1 {
			PutText(dst[:dtype.Size], text(first))
		}
		return nil
	})
}
