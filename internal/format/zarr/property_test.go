package zarr

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// A box is elements of a reference model, by their index.
type box func(index []int64) uint16

const modelFill = 0xF11

// indexes returns the indexes of a shape in C order.
func indexes(shape []int64) (all [][]int64) {
	for flat := range array.Count(shape) {
		index := array.Strides(shape, 1)
		for i := range index {
			index[i] = flat / index[i] % shape[i]
		}
		all = append(all, index)
	}
	return all
}

// chunk returns the chunk at position, and whether it has only the fill value.
func (b box) chunk(position, shape []int64) (chunk box, empty bool) {
	chunk = func(index []int64) uint16 {
		outer := slices.Clone(index)
		for i := range outer {
			outer[i] += position[i] * shape[i]
		}
		return b(outer)
	}
	return chunk, !slices.ContainsFunc(indexes(shape), func(index []int64) bool { return chunk(index) != modelFill })
}

func list(values any) string { return strings.ReplaceAll(fmt.Sprint(values), " ", ",") }

// drawCodecs returns a list of codecs for chunks of a shape, and their encoder.
func drawCodecs(t *rapid.T, shape []int64, depth int) (string, func(box) string) {
	switch rapid.IntRange(0, min(depth, 2)*2).Draw(t, "codec") {
	case 0:
		endian := rapid.SampledFrom([]string{"little", "big"}).Draw(t, "endian")
		return `{"name": "bytes", "configuration": {"endian": "` + endian + `"}}`, func(b box) string {
			var data []byte
			for _, index := range indexes(shape) {
				data = append(data, words(b(index))...)
			}
			if endian == "big" {
				array.Int16.Swap(data)
			}
			return string(data)
		}
	case 1:
		codecs, encode := drawCodecs(t, shape, depth-1)
		return codecs + `, "crc32c"`, func(b box) string { return withCRC(encode(b)) }
	case 2:
		order := rapid.Permutation(inOrder(len(shape))).Draw(t, "order")
		codecs, encode := drawCodecs(t, pick(shape, order), depth-1)
		return `{"name": "transpose", "configuration": {"order": ` + list(order) + `}}, ` + codecs, func(b box) string {
			return encode(func(index []int64) uint16 {
				original := make([]int64, len(index))
				for i, axis := range order {
					original[axis] = index[i]
				}
				return b(original)
			})
		}
	default:
		return drawSharding(t, shape, depth)
	}
}

func drawSharding(t *rapid.T, shape []int64, depth int) (string, func(box) string) {
	inner, counts := slices.Clone(shape), slices.Clone(shape)
	for i, length := range shape {
		counts[i] = rapid.Int64Range(1, 3).Filter(func(n int64) bool { return length%n == 0 }).Draw(t, "chunks in a shard")
		inner[i] = length / counts[i]
	}
	codecs, encode := drawCodecs(t, inner, depth-1)
	location := rapid.SampledFrom([]string{"start", "end"}).Draw(t, "index location")
	return sharded(list(inner), codecs, checked, location), func(b box) (data string) {
		index, start := "", int64(0)
		if location == "start" {
			start = array.Count(counts)*entrySize + 4
		}
		for _, position := range indexes(counts) {
			chunk, empty := b.chunk(position, inner)
			if empty {
				index += words[int64](-1, -1)
				continue
			}
			packed := encode(chunk)
			data, index = data+packed, index+words(start+int64(len(data)), int64(len(packed)))
		}
		if location == "start" {
			return withCRC(index) + data
		}
		return data + withCRC(index)
	}
}

func TestAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rank := rapid.IntRange(0, 3).Draw(t, "rank")
		lengths := rapid.SliceOfN(rapid.Int64Range(1, []int64{1, 90, 40, 8}[rank]), rank, rank)
		shape, chunkShape := lengths.Draw(t, "shape"), lengths.Draw(t, "chunk shape")
		written := rapid.Int64Range(0, 90).Draw(t, "rows written")
		model := box(func(index []int64) (value uint16) {
			if rank > 0 && index[0] >= written {
				return modelFill
			}
			for _, i := range index {
				value = value*97 + uint16(i) + 1
			}
			return value
		})
		codecs, encode := drawCodecs(t, chunkShape, 4)
		s := newObjects(v3Name, v3(list(shape), list(chunkShape), `"uint16"`, fmt.Sprint(modelFill), codecs))
		counts := slices.Clone(shape)
		for i, length := range chunkShape {
			counts[i] = (shape[i] + length - 1) / length
		}
		for _, position := range indexes(counts) {
			if chunk, empty := model.chunk(position, chunkShape); !empty {
				s.byKey[strings.TrimSuffix("c"+strings.NewReplacer("[", "/", ",", "/", "]", "").Replace(list(position)), "/")] = []byte(encode(chunk))
			}
		}
		var want []byte
		for _, index := range indexes(shape) {
			want = append(want, words(model(index))...)
		}

		a, err := Open(s, "", cache.New(rapid.SampledFrom([]int64{0, 1 << 20}).Draw(t, "cache size")))
		if err != nil {
			t.Fatal(err)
		}
		file := npy.NewFile(a)
		for range 3 {
			from := rapid.IntRange(0, len(want)).Draw(t, "from")
			got := make([]byte, len(want)-from-rapid.IntRange(0, len(want)-from).Draw(t, "left over"))
			if _, err := file.ReadAt(got, file.Size()-int64(len(want)-from)); err != nil || !bytes.Equal(got, want[from:][:len(got)]) {
				t.Fatalf("%d bytes from %d differ; error %v", len(got), from, err)
			}
		}
	})
}
