package checksum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A List has the tables of a folder's files, by slash-separated path.
//
// It is stored as listMagic, an entry for each file, and the CRC-32C of all
// that. An entry has the length of the path and the number of pieces (uint32),
// the path, the end of each piece (int64) and the CRC-32C of each (uint32).
// Numbers are little-endian.
type List map[string]*Table

const listMagic = "shardfs checksums 1\n"

// Paths returns the paths of the files, in order.
func (l List) Paths() []string { return slices.Sorted(maps.Keys(l)) }

// Bytes returns the list as it is stored.
func (l List) Bytes() []byte {
	data := []byte(listMagic)
	for _, path := range l.Paths() {
		t := l[path]
		data = append(data, array.Bytes([]uint32{uint32(len(path)), uint32(len(t.ends))})...)
		data = append(append(append(data, path...), array.Bytes(t.ends)...), array.Bytes(t.sums)...)
	}
	return binary.LittleEndian.AppendUint32(data, Sum(data))
}

var errMalformed = errors.New("is not a list of checksums in format 1")

// ParseList is the inverse of [List.Bytes].
func ParseList(data []byte) (List, error) {
	end := len(data) - crc32.Size
	if end < 0 || Sum(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, fmt.Errorf("%w: the list of checksums has itself been changed or cut", ErrMismatch)
	}
	data, ok := bytes.CutPrefix(data[:end], []byte(listMagic))
	if !ok {
		return nil, errMalformed
	}
	list := make(List)
	for len(data) > 0 {
		if len(data) < 8 {
			return nil, errMalformed
		}
		length, pieces := int(binary.LittleEndian.Uint32(data)), int(binary.LittleEndian.Uint32(data[4:]))
		data = data[8:]
		if length+12*pieces > len(data) {
			return nil, errMalformed
		}
		t := &Table{ends: make([]int64, pieces), sums: make([]uint32, pieces)}
		list[string(data[:length])], data = t, data[length:]
		data = data[copy(array.Bytes(t.ends), data):]
		data = data[copy(array.Bytes(t.sums), data):]
		for piece, end := range t.ends {
			if end <= t.start(piece) || end-t.start(piece) > MaxPiece {
				return nil, errMalformed
			}
		}
	}
	return list, nil
}
