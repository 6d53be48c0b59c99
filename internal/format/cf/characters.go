package cf

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// Encoding is the attribute that makes characters text rather than bytes.
const Encoding = "_Encoding"

// Limits on text, all of which is read to find its longest value.
const maxStringSize, maxTextSize = 4 << 20, 4 << 30

// Characters describes strings that are stored as bytes: either one byte in each element
// along the last axis or, in Zarr, a whole string in each element.
type Characters struct {
	name   string
	shape  []int64 // of the strings
	width  int64
	isText bool
}

// CharactersOf describes an array of strings. shape is the shape of the strings,
// followed by their length in bytes. name is for messages. The error wraps
// [errors.ErrUnsupported].
func CharactersOf(name string, shape []int64, attributes map[string]any) (Characters, error) {
	last, encoding := len(shape)-1, text(attributes[Encoding])
	c := Characters{name, shape[:last], shape[last], encoding != ""}
	switch strings.ReplaceAll(strings.ToLower(encoding), "-", "") {
	case "", "utf8", "utf_8", "ascii", "usascii":
	default:
		return c, fmt.Errorf("%s: its characters are in the encoding %.80q, not in UTF-8: %w", name, encoding, errors.ErrUnsupported)
	}
	if c.width > maxStringSize || c.isText && array.Count(shape) > maxTextSize {
		return c, fmt.Errorf("%s: its strings are over the limit of %d bytes each or %d in all: %w", name, maxStringSize, maxTextSize, errors.ErrUnsupported)
	}
	return c, nil
}

// Shape returns the shape of the array of strings.
func (c Characters) Shape() []int64 { return c.shape }

// DType returns the type of the strings, or zero for text, whose width depends on its values.
func (c Characters) DType() npy.DType {
	if c.isText {
		return npy.DType{}
	}
	return array.StringType(npy.Bytes, int(c.width))
}

// Strings joins the stored characters. Text is as wide as its longest value.
func (c Characters) Strings(stored npy.Array, scratch *cache.Cache) (npy.Array, error) {
	joined := array.New(array.StringType(npy.Bytes, int(max(c.width, 1))), c.shape, func(dst []byte, first int64) error {
		if c.width == 0 {
			clear(dst)
			return nil
		}
		return stored.Read(dst, first*c.width/int64(stored.DType().Size))
	})
	if !c.isText {
		return joined, nil
	}
	longest, err := c.longest(joined)
	if err != nil {
		return nil, err
	}
	to, size := array.TextType(longest), joined.DType().Size
	return &array.Converted{Stored: joined, Cache: scratch, Conversion: array.Conversion{To: to, StoredSize: size, Apply: func(dst, values []byte) error {
		for ; len(dst) > 0; dst, values = dst[to.Size:], values[size:] {
			array.PutText(dst[:to.Size], string(bytes.TrimRight(values[:size], "\x00")))
		}
		return nil
	}}}, nil
}

// longest returns the most characters that a string has.
func (c Characters) longest(joined npy.Array) (longest int, err error) {
	const batchSize = 256 << 10
	size, count := int64(joined.DType().Size), array.Count(c.shape)
	batch := max(batchSize/size, 1)
	buffer := make([]byte, min(batch, count)*size)
	for first := int64(0); first < count && c.width > 0; first += batch {
		values := buffer[:min(batch, count-first)*size]
		if err := joined.Read(values, first); err != nil {
			return 0, err
		}
		for ; len(values) > 0; values = values[size:] {
			value := bytes.TrimRight(values[:size], "\x00")
			if !utf8.Valid(value) {
				return 0, fmt.Errorf("%s: has a string that is not UTF-8, though its %s says so", c.name, Encoding)
			}
			longest = max(longest, utf8.RuneCount(value))
		}
	}
	return longest, nil
}
