package zarr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec"
	"github.com/shardfs/shardfs/npy"
)

// registry has the codecs by name. A name omits the "numcodecs." prefix of format 3,
// unless the prefix selects a different codec. Each codec registers itself in a file
// codec_NAME.go. Its function takes the codec's configuration, adds the stage that
// undoes the codec to the builder, and updates the builder's shape, type and size to
// those of the codec's output.
var registry = map[string]func(b *builder, config fields) error{}

const (
	maxCodecs = 32 // in one list
	// maxUnsized limits data whose size does not follow from the metadata: a
	// chunk of text, or a chunk pack that is compressed as a whole.
	maxUnsized = 1 << 30
)

// A builder makes a [pipeline] from a list of codecs. It goes through them in the order
// of encoding, and tracks what each does to a chunk.
type builder struct {
	pipeline
	depth int // how many chunk packs the chunk is nested in

	// The chunk as the codecs so far have left it.
	shape      []int64
	dtype      npy.DType
	size       size
	serialised bool
	// order is a pending transposition, which has no stage yet. Axis i of shape was axis
	// order[i] before it.
	order []int
}

func newBuilder(shape []int64, dtype npy.DType, c *cache.Cache) *builder {
	b := &builder{pipeline: pipeline{cache: c, chunkShape: shape}, shape: shape, dtype: dtype, order: inOrder(len(shape))}
	b.size = exactly(array.Count(shape) * int64(dtype.Size))
	if isVariable(dtype) {
		b.size = atMost(maxUnsized)
	}
	return b
}

func inOrder(rank int) []int {
	order := make([]int, rank)
	for i := range order {
		order[i] = i
	}
	return order
}

func (b *builder) build(codecs []extension) (*pipeline, error) {
	if len(codecs) > maxCodecs {
		return nil, fmt.Errorf("has %d codecs in a row, over the limit of %d", len(codecs), maxCodecs)
	}
	for _, c := range codecs {
		add, known := registry[c.name]
		if !known {
			add, known = registry[strings.TrimPrefix(c.name, "numcodecs.")]
		}
		if !known {
			return nil, fmt.Errorf("codec %q is %w", c.name, errUnsupported)
		}
		if err := add(b, c.config); err != nil {
			return nil, fmt.Errorf("codec %q: %w", c.name, err)
		}
	}
	if !b.serialised {
		return nil, errors.New("no codec turns the elements into bytes")
	}
	p := b.pipeline
	p.stored = b.size
	return &p, nil
}

// add appends the stage that undoes a codec whose output has the given size.
func (b *builder) add(s stage, encoded size) {
	b.applyOrder()
	s.decoded, b.size = b.size, encoded
	b.stages = append(b.stages, s)
}

// addBytes is like add, for a codec whose input must be bytes.
func (b *builder) addBytes(s stage, encoded size) error {
	if !b.serialised {
		return errors.New("comes before the elements are turned into bytes")
	}
	b.add(s, encoded)
	return nil
}

// addCompressor is like addBytes, and allows for output that is somewhat larger than the input.
func (b *builder) addCompressor(s stage) error {
	return b.addBytes(s, atMost(min(b.size.bytes+b.size.bytes/4+(64<<10), 2*array.MaxBytes)))
}

// serialise records that the elements become bytes at this codec.
func (b *builder) serialise() error {
	if b.serialised {
		return errors.New("comes after the elements are turned into bytes")
	}
	b.applyOrder()
	b.serialised = true
	return nil
}

// addFilter adds a codec that maps each number of its "dtype" to one of its "astype".
// Format 2 applies it to bytes, and format 3 to elements. decoder returns the decoding
// function, or nil if that would change nothing.
func (b *builder) addFilter(config fields, decoder func(decoded, encoded number) func(dst, src []byte, count int)) error {
	decoded := number{DType: b.dtype}
	if err := decoded.parse(config, "dtype"); err != nil {
		return err
	}
	encoded := decoded
	if err := errors.Join(encoded.parse(config, "astype"), decoded.check()); err != nil {
		return err
	}
	if err := encoded.check(); err != nil {
		return err
	}
	if !b.size.exact || b.size.bytes%int64(decoded.Size) != 0 || !b.serialised && (decoded.Size != b.dtype.Size || b.dtype == bfloat16 || b.dtype.Record != nil) {
		return fmt.Errorf("its input is not made of %q", decoded)
	}
	if !b.serialised { // elements have no byte order until the bytes codec
		decoded.bigEndian, encoded.bigEndian = false, false
	}
	count, decode := int(b.size.bytes)/decoded.Size, decoder(decoded, encoded)
	if decode == nil {
		return nil
	}
	b.add(stage{decode: func(dst, src []byte) (int, error) {
		decode(dst, src, count)
		return count * decoded.Size, nil
	}}, exactly(int64(count*encoded.Size)))
	b.dtype = encoded.DType
	return nil
}

// elements returns the type of the numbers that a codec of format 3 is given.
func (b *builder) elements() (number, error) {
	if b.serialised {
		return number{}, errors.New("comes after the elements are turned into bytes")
	}
	n := number{DType: b.dtype}
	return n, n.check()
}

// addMap adds a codec that maps each element by itself. decode takes and returns
// elements in the form of [number.bits].
func (b *builder) addMap(decoded, encoded number, decode func(stored uint64) (uint64, error)) {
	count := int(array.Count(b.shape))
	b.add(stage{decode: func(dst, src []byte) (int, error) {
		for i := range count {
			value, err := decode(encoded.bits(src, i))
			if err != nil {
				return 0, err
			}
			decoded.setBits(dst, i, value)
		}
		return count * decoded.Size, nil
	}}, exactly(int64(count*encoded.Size)))
	b.dtype = encoded.DType
}

// sameSize wraps a function whose output is as long as its input as a [codec.Func].
func sameSize(decode func(dst, src []byte)) codec.Func {
	return func(dst, src []byte) (int, error) {
		if len(src) > len(dst) {
			return 0, codec.ErrTooLong
		}
		decode(slices.Clip(dst[:len(src)]), src)
		return len(src), nil
	}
}

// length is the declaredSize of a stage that does not compress.
func length(src []byte) uint64 { return uint64(len(src)) }
