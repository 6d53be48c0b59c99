package zarrv3

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/npy"
)

// textReference is the type of variable-length text while it is being decoded.
// A chunk is then a table of references, each two uint32 that bound a value,
// followed by the bytes that they point into. Transposing it moves only the table.
var textReference = npy.DType{Kind: 'O', Size: 8}

// Limits on variable-length text, all of which is read to find its width.
const (
	maxTextValues = 1 << 30
	maxTextWidth  = 4 << 20
)

// textBlockSize is how much text is widened at a time. One long value can make
// a chunk thousands of times larger than it is stored.
const textBlockSize = 256 << 10

type textReader struct {
	*locator
	fill   string
	chunks cache.Owner
}

// openText returns the type and the grid of text that is as wide as its longest value.
func openText(l *locator, fill, name string) (npy.DType, *grid.Grid, error) {
	if count := array.Count(l.layout.Shape); count > maxTextValues {
		return npy.DType{}, nil, fmt.Errorf("%s: has %d strings, over the limit of %d", name, count, maxTextValues)
	}
	r := &textReader{locator: l, fill: fill, chunks: cache.NewOwner()}
	width, err := r.longest()
	if err != nil {
		return npy.DType{}, nil, err
	}
	if width > maxTextWidth {
		return npy.DType{}, nil, fmt.Errorf("%s: has a string of %d characters, over the limit of %d", name, width, maxTextWidth)
	}
	dtype := array.TextType(width)
	g, err := r.grid(dtype.Size, func(element, text []byte) {
		if utf8.RuneCount(text) > width { // padding past the array's edge, or a fill value that is never used
			text = nil
		}
		array.PutText(element, string(text))
	})
	if err != nil {
		return npy.DType{}, nil, fmt.Errorf("%s: %w", name, err)
	}
	return dtype, g, nil
}

// longest reads the array of the values' lengths.
func (r *textReader) longest() (int, error) {
	lengths, err := r.grid(4, func(element, text []byte) { array.As[int32](element)[0] = int32(utf8.RuneCount(text)) })
	if err != nil {
		return 0, err
	}
	longest, batch := int32(0), make([]int32, min(array.Count(r.layout.Shape), 1<<20))
	for first, total := int64(0), array.Count(r.layout.Shape); first < total; first += int64(len(batch)) {
		batch = batch[:min(int64(len(batch)), total-first)]
		if err := lengths.Read(array.Bytes(batch), first); err != nil {
			return 0, err
		}
		longest = max(longest, slices.Max(batch))
	}
	return int(longest), nil
}

// grid returns the array whose elements put makes of the values.
func (r *textReader) grid(elementSize int, put func(element, text []byte)) (*grid.Grid, error) {
	layout := r.layout
	layout.ElementSize, layout.Fill = elementSize, make([]byte, elementSize)
	put(layout.Fill, []byte(r.fill))
	p, count := r.pipeline.innermost(), array.Count(layout.ChunkShape)
	return grid.New(layout, p.cache, func(position []int64) (grid.Chunk, error) {
		s, found, err := r.find(position)
		if err != nil || !found {
			return grid.Chunk{}, err
		}
		key := cache.Key{Owner: r.chunks, Part: r.number(p, r.corner(position))}
		return grid.Chunk{
			BlockSize: int64(max(textBlockSize/elementSize, 1) * elementSize),
			Decode: func(dst []byte, offset int64) error {
				chunk, err := p.decodeCached(key, s)
				if err != nil {
					return err
				}
				bounds, values := array.As[uint32](chunk)[offset/int64(elementSize)*2:], chunk[count*int64(textReference.Size):]
				for ; len(dst) > 0; dst, bounds = dst[elementSize:], bounds[2:] {
					put(dst[:elementSize], values[bounds[0]:bounds[1]])
				}
				return nil
			},
		}, nil
	})
}
