package hdf5

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/internal/codec"
	"github.com/shardfs/shardfs/internal/codec/blosc"
)

// A filter is one step that a chunk went through on its way into the file.
type filter struct {
	undo  codec.Func
	ratio codec.Ratio
	// overhead is how many bytes the headers of its blocks can add for each byte.
	overhead    float64
	unsupported error // set instead of the above if this reader lacks the filter
}

// Filters by the numbers that The HDF Group has registered.
const (
	deflateFilter    = 1
	shuffleFilter    = 2
	fletcher32Filter = 3
	lzfFilter        = 32000
	bloscFilter      = 32001
	lz4Filter        = 32004
	bitshuffleFilter = 32008
	zstdFilter       = 32015

	// Numbers below this are libhdf5's own, and are stored without a name.
	firstNamedFilter = 256
	maxFilters       = 32
)

var unsupportedFilters = map[int]string{
	4: "szip", 5: "nbit", 6: "scaleoffset", 307: "bzip2", 32013: "zfp", 32026: "blosc2",
}

// parseFilters returns the filters of a pipeline in the order they were applied.
func parseFilters(c *cursor) []filter {
	version, count := c.version(1, 2), c.byte()
	c.require(count <= maxFilters, "has too many filters")
	if version == 1 {
		c.skip(6)
	}
	var filters []filter
	for len(filters) < count && c.err == nil {
		id, nameSize := c.uint16(), 0
		if version == 1 || id >= firstNamedFilter {
			nameSize = c.uint16()
		}
		c.skip(2) // whether it is optional; each chunk's mask says whether it was applied
		parameterCount := c.uint16()
		name := string(untilNull(c.bytes(nameSize)))
		filters = append(filters, c.file.newFilter(id, name, c.bytes(4*parameterCount)))
		if version == 1 {
			c.skip(parameterCount % 2 * 4)
		}
	}
	return filters
}

// parameters are the 32-bit numbers that a filter is set up with.
type parameters []byte

// at returns the i-th parameter, or 0 if it is not given.
func (p parameters) at(i int) int {
	if len(p) < 4*(i+1) {
		return 0
	}
	return int(binary.LittleEndian.Uint32(p[4*i:]))
}

func (f *file) newFilter(id int, name string, p parameters) filter {
	switch id {
	case deflateFilter:
		return filter{undo: codec.Zlib, ratio: codec.DeflateRatio}
	case shuffleFilter:
		return filter{undo: unshuffler(p.at(0)), ratio: 1}
	case fletcher32Filter:
		return filter{undo: checkFletcher32, ratio: 1}
	case lzfFilter:
		return filter{undo: decodeLZF, ratio: lzfRatio}
	case bloscFilter:
		return filter{undo: blosc.Decoder(f.cache), ratio: blosc.Ratio}
	case lz4Filter:
		return newLZ4(p)
	case bitshuffleFilter:
		return newBitshuffle(p, f.cache)
	case zstdFilter:
		return filter{undo: codec.Zstd, ratio: codec.ZstdRatio}
	default:
		return filter{unsupported: unsupportedf("filter %d (%q); `h5repack -f GZIP=4 IN OUT` writes a copy without it", id, cmp.Or(unsupportedFilters[id], name))}
	}
}

// firstUnsupported returns the error of the first unsupported filter, or nil.
func firstUnsupported(filters []filter) error {
	for _, f := range filters {
		if f.unsupported != nil {
			return f.unsupported
		}
	}
	return nil
}

// unshuffler returns the decoder of the shuffle filter. An element size of 0 fails only
// when a chunk is decoded: for variable-length strings libhdf5 stores no size, and marks
// the filter as skipped in every chunk.
func unshuffler(elementSize int) codec.Func {
	return func(dst, src []byte) (int, error) {
		if elementSize == 0 {
			return 0, errors.New("shuffle filter has no element size")
		}
		if len(src) > len(dst) {
			return 0, codec.ErrTooLong
		}
		if len(src) < elementSize {
			return copy(dst, src), nil
		}
		simd.Unshuffle(dst, src, elementSize)
		return len(src), nil
	}
}

const checksumSize = 4

func checkFletcher32(dst, src []byte) (int, error) {
	size := len(src) - checksumSize
	if size < 0 || size > len(dst) {
		return 0, codec.WrongSize(int64(size), int64(len(dst)))
	}
	stored, sum := binary.LittleEndian.Uint32(src[size:]), codec.Fletcher32(src[:size])
	// Before 1.6.3, libhdf5 swapped the bytes of each half on little-endian machines.
	if stored != sum && stored != sum&0x00ff00ff<<8|sum>>8&0x00ff00ff {
		return 0, errors.New("fails its fletcher32 checksum")
	}
	return copy(dst, src[:size]), nil
}

// applied returns the filters that a chunk's mask does not skip.
func applied(filters []filter, skipped uint64) []filter {
	var kept []filter
	for i, f := range filters {
		if skipped>>i&1 == 0 {
			kept = append(kept, f)
		}
	}
	return kept
}

// encodedLimit returns how large a chunk of size bytes can be after some filters.
func encodedLimit(filters []filter, size int64) int64 {
	limit := size + size/8 + 4096
	for _, f := range filters {
		limit += int64(f.overhead * float64(size))
	}
	return limit
}

// checkStoredSize refuses a stored size that is too small or too large for a
// chunk of size bytes, before memory is set aside for the chunk.
func checkStoredSize(filters []filter, stored, size int64) error {
	if stored > encodedLimit(filters, size) || len(filters) == 0 && stored != size {
		return fmt.Errorf("has %d stored bytes for a chunk of %d", stored, size)
	}
	ratio := codec.Ratio(1)
	for _, f := range filters {
		ratio *= f.ratio
	}
	return ratio.Check(stored, size)
}

// decode fills dst from a chunk that went through at least one filter.
func (f *file) decode(dst []byte, chunk storedChunk, filters []filter) error {
	input, err := f.cache.Scratch(int(chunk.size))
	if err != nil {
		return err
	}
	defer func() { input.Release() }()
	data := input.Bytes()
	if err := f.readData(data, chunk.address); err != nil {
		return err
	}
	undo := func(step filter) error {
		output, err := f.cache.Scratch(int(encodedLimit(filters, int64(len(dst)))))
		if err != nil {
			return err
		}
		defer input.Release()
		input = output // the output is the input of the next step
		n, err := step.undo(output.Bytes(), data)
		if err == nil {
			data = output.Bytes()[:n]
		}
		return err
	}
	for _, step := range slices.Backward(filters[1:]) {
		if err := undo(step); err != nil {
			return err
		}
	}
	return codec.Exact(filters[0].undo, dst, data)
}
