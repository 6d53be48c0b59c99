// Package npyfile reads NumPy's .npy files as sources. Package npy writes the ones that
// are served.
package npyfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

const (
	magic = "\x93NUMPY"
	// firstRead covers nearly any header; np.save writes 128 bytes for a plain array.
	firstRead = 4096
	// maxHeaderSize is far above the 10,000 bytes that np.load accepts by default.
	maxHeaderSize = 1 << 20
)

// A Header describes the array in a file.
type Header struct {
	DType      npy.DType
	Shape      []int64
	DataOffset int64
	BigEndian  bool
	// Fortran is set if the first of several axes varies fastest.
	Fortran bool
}

// A TypeError says that a file has elements of a type that is not supported.
type TypeError struct{ error }

func (e TypeError) Unwrap() error { return e.error }

// ErrRawPairs is the error for elements of two raw bytes. NumPy saves bfloat16 that way,
// but nothing in the file says that it is bfloat16.
var ErrRawPairs = errors.New("has the type V2, which is two bytes of unknown meaning")

// rawPairs is the type V2.
var rawPairs = npy.DType{Kind: npy.Structured, Size: 2}

// ReadHeader reads the header of a file of size bytes, and checks that the file's size
// matches the header's shape and type.
func ReadHeader(file io.ReaderAt, size int64) (Header, error) {
	h, err := readHeader(file, size)
	if err == nil && h.DType == rawPairs {
		return Header{}, TypeError{ErrRawPairs}
	}
	return h, err
}

func readHeader(file io.ReaderAt, size int64) (Header, error) {
	text, dataOffset, err := readText(file, size)
	if err != nil {
		return Header{}, err
	}
	h, err := parseHeader(text)
	if err != nil {
		return Header{}, err
	}
	h.DataOffset = dataOffset
	switch want := dataOffset + array.Count(h.Shape)*int64(h.DType.Size); {
	case size < want:
		return Header{}, fmt.Errorf("is truncated: has %d bytes, but shape %v needs %d", size, h.Shape, want)
	case size > want:
		return Header{}, fmt.Errorf("is longer than its header says: has %d bytes, but shape %v needs %d", size, h.Shape, want)
	}
	return h, nil
}

var errTruncated = errors.New("is truncated in its .npy header")

// readText returns the text of the header, and where it ends. That text is Latin-1
// before version 3 and UTF-8 in it, which matters only to the names of fields.
func readText(file io.ReaderAt, size int64) (text string, end int64, err error) {
	const versionAt, lengthAt = 6, 8
	data := make([]byte, min(size, firstRead))
	if n, err := file.ReadAt(data, 0); n < len(data) {
		return "", 0, err
	}
	var start, length int64
	switch {
	case len(data) < lengthAt+4:
		return "", 0, errTruncated
	case string(data[:versionAt]) != magic:
		return "", 0, errors.New("does not start as a .npy file does")
	case data[versionAt] < 1 || data[versionAt] > 3 || data[versionAt+1] != 0:
		return "", 0, fmt.Errorf("has version %d.%d of the .npy format, where 1.0, 2.0 and 3.0 are known", data[versionAt], data[versionAt+1])
	case data[versionAt] == 1:
		start, length = lengthAt+2, int64(binary.LittleEndian.Uint16(data[lengthAt:]))
	default:
		start, length = lengthAt+4, int64(binary.LittleEndian.Uint32(data[lengthAt:]))
	}
	end = start + length
	switch {
	case end > size:
		return "", 0, errTruncated
	case length > maxHeaderSize:
		return "", 0, fmt.Errorf("has a .npy header of %d bytes, over the limit of %d", length, maxHeaderSize)
	case end > firstRead:
		data = make([]byte, end)
		if n, err := file.ReadAt(data, 0); n < len(data) {
			return "", 0, err
		}
	}
	return string(data[start:end]), end, nil
}

func parseHeader(text string) (h Header, err error) {
	text = strings.TrimRight(text, " \n")
	malformed := func(cause string) error { return fmt.Errorf("has a malformed .npy header: %.200q %s", text, cause) }
	literal, err := parseLiteral(text)
	if err != nil {
		return Header{}, malformed(err.Error())
	}
	dict, _ := literal.(map[string]any)
	fortran, hasOrder := dict["fortran_order"].(bool)
	shape, hasShape := dict["shape"].(tuple)
	if len(dict) != 3 || !hasOrder || !hasShape || dict["descr"] == nil {
		return Header{}, malformed("is no dict of a descr, a fortran_order and a shape")
	}
	for _, item := range shape {
		length, isInteger := item.(int64)
		if !isInteger {
			return Header{}, malformed("has a shape that is not of integers")
		}
		h.Shape = append(h.Shape, length)
	}
	descr, isPlain := dict["descr"].(string)
	if !isPlain {
		return Header{}, TypeError{errors.New("unsupported data type with fields")}
	}
	if h.DType, h.BigEndian, err = parseDescr(descr); err != nil {
		return Header{}, TypeError{err}
	}
	h.Fortran = fortran && len(shape) > 1
	return h, array.CheckShape(h.Shape, h.DType.Size)
}

func parseDescr(descr string) (t npy.DType, bigEndian bool, err error) {
	if descr == "V2" || descr == "<V2" || descr == "|V2" {
		return rawPairs, false, nil
	}
	if strings.TrimLeft(descr, "|<>=") == "O" {
		return t, false, fmt.Errorf("holds a pickle, which is never loaded: Python objects are an %w. Save numbers or text, and not None, a dict or lists of different lengths", errors.ErrUnsupported)
	}
	return array.ParseType(descr)
}
