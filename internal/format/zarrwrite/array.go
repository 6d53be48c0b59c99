// Package zarrwrite encodes Zarr v3 arrays and groups. It makes their bytes, and
// leaves the files to its caller.
//
// An array is cut into chunks along its first axis only. All of them go into
// one chunk pack (Zarr's "shard"), so an array takes two files whatever its size.
package zarrwrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/npy"
)

// MetadataName is the name of the file that describes an array or a group.
const MetadataName = "zarr.json"

// Uncompressed is the Shuffle of an array that is stored as it is.
const Uncompressed blosc.Shuffle = 0

// An Array is the elements of an array, and how they are to be stored.
type Array struct {
	elements npy.Array
	shuffle  blosc.Shuffle
	rowSize  int64 // in bytes
	// The pack holds this many chunks of chunkRows each.
	chunks, chunkRows int64
}

// NewArray plans chunks of at most chunkSize bytes, or of eight rows if that is
// more. The elements are real numbers or bools, and have at least one axis.
func NewArray(elements npy.Array, shuffle blosc.Shuffle, chunkSize int64) *Array {
	shape := elements.Shape()
	a := &Array{elements: elements, shuffle: shuffle, rowSize: array.Count(shape[1:]) * int64(elements.DType().Size)}
	rows := max(shape[0], 1)
	a.chunkRows = max(chunkSize/max(a.rowSize, 1)&^7, 8)
	a.chunks = divideUp(rows, a.chunkRows)
	// The last chunk is padded to the size of the others. Where the padding is not
	// compressed away, or there is one chunk, make the chunks as small as their number
	// allows.
	if shuffle == Uncompressed || a.chunks == 1 {
		a.chunkRows = divideUp(rows, a.chunks)
	}
	if shuffle == blosc.BitShuffle { // Blosc shuffles bits only in groups of eight elements
		a.chunkRows = 8 * divideUp(a.chunkRows, 8)
	}
	return a
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// PackKey returns the path of the chunk pack below the array's folder. It is
// empty for an array without elements, which has no pack.
func (a *Array) PackKey() string {
	if array.Count(a.elements.Shape()) == 0 {
		return ""
	}
	return "c" + strings.Repeat("/0", len(a.elements.Shape()))
}

// Metadata returns the content of the array's [MetadataName].
func (a *Array) Metadata() []byte {
	dtype := a.elements.DType()
	little := extension("bytes", object{{Key: "endian", Value: "little"}})
	codecs := []any{little}
	if a.shuffle != Uncompressed {
		codecs = append(codecs, extension("blosc", object{
			{Key: "typesize", Value: dtype.Size}, {Key: "cname", Value: "zstd"}, {Key: "clevel", Value: 1},
			{Key: "shuffle", Value: shuffleNames[a.shuffle]}, {Key: "blocksize", Value: blosc.EncodedBlockSize},
		}))
	}
	name, fill := fmt.Sprint(kindNames[dtype.Kind], 8*dtype.Size), any(0)
	if dtype.Kind == npy.Bool {
		name, fill = "bool", false
	}
	return append(pyjson.Append(nil, object{
		{Key: "zarr_format", Value: 3},
		{Key: "node_type", Value: "array"},
		{Key: "shape", Value: a.elements.Shape()},
		{Key: "data_type", Value: name},
		{Key: "fill_value", Value: fill},
		{Key: "chunk_grid", Value: extension("regular", a.chunkShape(a.chunks*a.chunkRows))},
		{Key: "chunk_key_encoding", Value: extension("default", object{{Key: "separator", Value: "/"}})},
		{Key: "codecs", Value: []any{extension("sharding_indexed", append(a.chunkShape(a.chunkRows), object{
			{Key: "codecs", Value: codecs},
			{Key: "index_codecs", Value: []any{little, object{{Key: "name", Value: "crc32c"}}}},
			{Key: "index_location", Value: "end"},
		}...))}},
	}), '\n')
}

type object = pyjson.Object

var (
	kindNames    = map[npy.Kind]string{npy.Int: "int", npy.Uint: "uint", npy.Float: "float"}
	shuffleNames = map[blosc.Shuffle]string{blosc.ByteShuffle: "shuffle", blosc.BitShuffle: "bitshuffle"}
)

func extension(name string, configuration object) object {
	return object{{Key: "name", Value: name}, {Key: "configuration", Value: configuration}}
}

func (a *Array) chunkShape(rows int64) object {
	shape := slices.Clone(a.elements.Shape())
	shape[0] = rows
	for i, length := range shape {
		shape[i] = max(length, 1) // a chunk cannot be empty, even if the array is
	}
	return object{{Key: "chunk_shape", Value: shape}}
}

// Group returns the content of a group's [MetadataName].
func Group(attributes pyjson.Object) []byte {
	return append(pyjson.Append(nil, object{
		{Key: "zarr_format", Value: 3}, {Key: "node_type", Value: "group"}, {Key: "attributes", Value: attributes},
	}), '\n')
}
