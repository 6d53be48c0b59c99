// Package npyfile reads the .npy files among the sources.
package npyfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/sbinet/npyio"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// maxHeaderSize is the most that is read; np.save writes 128 bytes for a plain array.
const maxHeaderSize = 4096

// A Header describes the array in a file.
type Header struct {
	DType      npy.DType
	Shape      []int64
	DataOffset int64
	BigEndian  bool
	// Fortran is set if the first of several axes varies fastest.
	Fortran bool
}

// ReadHeader reads the header of a file of size bytes, and checks that the
// file holds all the data that the header promises.
func ReadHeader(file io.ReaderAt, size int64) (Header, error) {
	start := make([]byte, min(size, maxHeaderSize))
	if n, err := file.ReadAt(start, 0); n < len(start) {
		return Header{}, err
	}
	parsed, offset, err := parse(start)
	if err != nil {
		return Header{}, err
	}
	h := Header{DataOffset: offset, Fortran: parsed.Descr.Fortran && len(parsed.Descr.Shape) > 1}
	if h.DType, h.BigEndian, err = npy.ParseDType(parsed.Descr.Type); err != nil {
		return Header{}, err
	}
	for _, length := range parsed.Descr.Shape {
		h.Shape = append(h.Shape, int64(length))
	}
	if err := array.CheckShape(h.Shape, h.DType.Size); err != nil {
		return Header{}, err
	}
	if want := offset + array.Count(h.Shape)*int64(h.DType.Size); size < want {
		return Header{}, fmt.Errorf("is truncated: has %d bytes, but shape %v needs %d", size, h.Shape, want)
	}
	return h, nil
}

var errBadHeader = errors.New("has a truncated or malformed .npy header")

// parse guards npyio, which allocates whatever length a header claims and
// panics on malformed text.
func parse(start []byte) (header npyio.Header, dataOffset int64, err error) {
	const versionAt, lengthAt = 6, 8
	if len(start) < lengthAt+4 || start[versionAt] > 1 && binary.LittleEndian.Uint32(start[lengthAt:]) > maxHeaderSize {
		return header, 0, errBadHeader
	}
	defer func() {
		if recover() != nil {
			err = errBadHeader
		}
	}()
	rest := bytes.NewReader(start)
	r, err := npyio.NewReader(rest)
	if err != nil {
		return header, 0, fmt.Errorf("%w: %w", errBadHeader, err)
	}
	return r.Header, int64(len(start) - rest.Len()), nil
}
