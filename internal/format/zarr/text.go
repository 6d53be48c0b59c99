package zarr

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// textReference is the type of variable-length text while it is being decoded.
// A chunk is then a table of references, each two uint32 that bound a value,
// followed by the bytes that they point into. Transposing it moves only the table.
var textReference = npy.DType{Kind: 'O', Size: 8}

// bytesReference is [textReference] for variable-length bytes.
var bytesReference = npy.DType{Kind: 'o', Size: 8}

func isVariable(t npy.DType) bool { return t == textReference || t == bytesReference }

// servedKind returns the kind of fixed-width string that a reference type is served as.
func servedKind(reference npy.DType) npy.Kind {
	if reference == bytesReference {
		return npy.Bytes
	}
	return npy.Unicode
}

// Limits on variable-length text, whose stored chunks are all read to find its width.
const (
	maxTextValues = 1 << 30
	maxTextWidth  = 4 << 20
)

// textBlockSize is how much text is widened at a time. One long value can make
// a chunk thousands of times larger than it is stored.
const textBlockSize = 256 << 10

// A textReader reads variable-length text or bytes as strings of a fixed width.
type textReader struct {
	*locator
	name   string // of the metadata
	kind   npy.Kind
	fill   string
	chunks cache.Owner
	width  int // in characters, or for [npy.Bytes] in bytes
}

// openText returns the type and the grid of text that is as wide as its longest value.
func openText(l *locator, kind npy.Kind, fill, name string) (_ npy.DType, _ *grid.Grid, err error) {
	if count := array.Count(l.layout.Shape); count > maxTextValues {
		return npy.DType{}, nil, fmt.Errorf("%s: has %d strings, over the limit of %d", name, count, maxTextValues)
	}
	r := &textReader{locator: l, name: name, kind: kind, fill: fill, chunks: cache.NewOwner()}
	if r.width, err = r.longest(); err != nil {
		return npy.DType{}, nil, err
	}
	if r.width > maxTextWidth {
		return npy.DType{}, nil, fmt.Errorf("%s: has a string of %d characters, over the limit of %d", name, r.width, maxTextWidth)
	}
	dtype, layout := array.StringType(kind, r.width), l.layout
	layout.ElementSize, layout.Fill = dtype.Size, make([]byte, dtype.Size)
	if r.fits([]byte(fill)) { // if the fill value does not fit, no chunk is absent
		array.PutString(kind, layout.Fill, fill)
	}
	g, err := grid.New(layout, l.pipeline.cache, r.chunk)
	if err != nil {
		return npy.DType{}, nil, fmt.Errorf("%s: %w", name, err)
	}
	return dtype, g, nil
}

func (r *textReader) widthOf(text []byte) int {
	if r.kind == npy.Bytes {
		return len(text)
	}
	return utf8.RuneCount(text)
}

func (r *textReader) fits(text []byte) bool {
	return len(text) <= r.width || r.widthOf(text) <= r.width
}

// chunk implements [grid.Locator]. A value that does not fit the width means
// that the array has changed since the width was found.
func (r *textReader) chunk(position []int64) (grid.Chunk, error) {
	stored, found, err := r.find(position)
	if err == nil && !found && !r.fits([]byte(r.fill)) {
		err = source.Stale(r.name)
	}
	if err != nil || !found {
		return grid.Chunk{}, err
	}
	corner, size := r.corner(position), array.StringType(r.kind, r.width).Size
	decode := func(dst []byte, offset int64) error {
		chunk, err := r.decode(stored, corner)
		if err != nil {
			return err
		}
		for i := offset / int64(size); len(dst) > 0; dst, i = dst[size:], i+1 {
			switch text := chunk.value(i); {
			case r.fits(text):
				array.PutString(r.kind, dst[:size], string(text))
			case r.inside(corner, i):
				return source.Stale(stored.name)
			default:
				clear(dst[:size])
			}
		}
		return nil
	}
	return grid.Chunk{BlockSize: int64(max(textBlockSize/size, 1) * size), Decode: decode}, nil
}

// inside reports whether value i of the chunk that starts at corner is part of
// the array, and not padding beyond its edge.
func (r *textReader) inside(corner []int64, i int64) bool {
	for axis, length := range slices.Backward(r.layout.ChunkShape) {
		if corner[axis]+i%length >= r.layout.Shape[axis] {
			return false
		}
		i /= length
	}
	return true
}

// decodedText is a chunk in the form that [textReference] describes.
type decodedText struct {
	bounds []uint32
	values []byte
}

func (t decodedText) value(i int64) []byte { return t.values[t.bounds[2*i]:t.bounds[2*i+1]] }

// decode decodes the chunk that starts at corner.
func (r *textReader) decode(stored section, corner []int64) (decodedText, error) {
	p := r.pipeline.innermost()
	chunk, err := p.decodeCached(cache.Key{Owner: r.chunks, Part: r.number(p, corner)}, stored)
	if err != nil {
		return decodedText{}, err
	}
	tableSize := array.Count(r.layout.ChunkShape) * int64(textReference.Size)
	return decodedText{array.As[uint32](chunk[:tableSize]), chunk[tableSize:]}, nil
}
