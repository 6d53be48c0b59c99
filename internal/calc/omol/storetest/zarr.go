package storetest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/shardfs/shardfs/internal/base/array"
)

// Chunks and blocks are small, so that small matrices span many.
const (
	chunkRows = 20_000
	blockSize = 32 << 10
)

type writer struct {
	t     testing.TB
	dir   string
	calcs []Calc
	// These are 0 for the defaults.
	chunkRows, chunksPerFile, blockSize int
}

// writeRows writes all calculations' rows as one array, and returns its
// offsets. A width of 0 makes a one-dimensional array.
func writeRows[T array.Number](w writer, name string, width int, rows func(Calc) []T) []int64 {
	var values []T
	offsets := []int64{0}
	for _, c := range w.calcs {
		values = append(values, rows(c)...)
		offsets = append(offsets, int64(len(values)/max(width, 1)))
	}
	writeArray(w, name, width, values)
	return offsets
}

// writeArray writes a Zarr v3 array of shard files, by default one, with Blosc zstd chunks.
func writeArray[T array.Number](w writer, name string, width int, values []T) {
	rows := len(values) / max(width, 1)
	perChunk := min(max(rows, 1), cmp.Or(w.chunkRows, chunkRows))
	perFile := cmp.Or(w.chunksPerFile, max((rows+perChunk-1)/perChunk, 1))
	shape, key := func(rows int) []int { return []int{rows} }, "c/%d"
	if width > 0 {
		shape, key = func(rows int) []int { return []int{rows, width} }, "c/%d/0"
	}
	type object = map[string]any
	named := func(name string, configuration object) object {
		return object{"name": name, "configuration": configuration}
	}
	little := named("bytes", object{"endian": "little"})
	writeJSON(w.t, filepath.Join(w.dir, name, "zarr.json"), object{
		"zarr_format": 3, "node_type": "array", "shape": shape(rows), "data_type": fmt.Sprintf("%T", T(0)), "fill_value": 0,
		"chunk_grid":         named("regular", object{"chunk_shape": shape(perFile * perChunk)}),
		"chunk_key_encoding": named("default", object{"separator": "/"}),
		"codecs": []object{named("sharding_indexed", object{
			"chunk_shape":  shape(perChunk),
			"codecs":       []object{little, named("blosc", object{"cname": "zstd", "clevel": 1, "shuffle": "noshuffle", "blocksize": 0})},
			"index_codecs": []object{little, {"name": "crc32c"}},
		})},
	})
	chunkLength := perChunk * max(width, 1)
	for i, part := range slices.Collect(slices.Chunk(values, perFile*chunkLength)) {
		writeFile(w.t, filepath.Join(w.dir, name, fmt.Sprintf(key, i)), shardFile(part, chunkLength, perFile, cmp.Or(w.blockSize, blockSize)))
	}
}

func shardFile[T array.Number](values []T, chunkLength, chunks, blockSize int) []byte {
	var (
		file  []byte
		index []uint64
	)
	for part := range slices.Chunk(values, chunkLength) {
		whole := make([]T, chunkLength)
		copy(whole, part)
		frame := bloscFrame(array.Bytes(whole), blockSize)
		file, index = append(file, frame...), append(index, uint64(len(file)), uint64(len(frame)))
	}
	index = append(index, slices.Repeat([]uint64{math.MaxUint64}, 2*chunks-len(index))...) // marks absent chunks
	checksum := crc32.Checksum(array.Bytes(index), crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(append(file, array.Bytes(index)...), checksum)
}

var encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // its options are valid

func bloscFrame(data []byte, blockSize int) []byte {
	const headerSize, zstdUnsplit = 16, 4<<5 | 0x10
	blocks := slices.Collect(slices.Chunk(data, blockSize))
	var (
		starts []uint32
		body   []byte
	)
	for _, block := range blocks {
		starts = append(starts, uint32(headerSize+4*len(blocks)+len(body)))
		packed := encoder.EncodeAll(block, nil)
		if len(packed) >= len(block) {
			packed = block
		}
		body = append(binary.LittleEndian.AppendUint32(body, uint32(len(packed))), packed...)
	}
	sizes := []uint32{uint32(len(data)), uint32(len(blocks[0])), uint32(headerSize + 4*len(blocks) + len(body))}
	return slices.Concat([]byte{2, 1, zstdUnsplit, 1}, array.Bytes(sizes), array.Bytes(starts), body)
}
