package zarr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
)

// A packing describes the chunk packs that Zarr's sharding codec makes. A pack
// holds chunks, and an index that has the offset and the length of each.
type packing struct {
	inner, index    *pipeline
	indexFirst      bool
	counts, strides []int64 // of the index's entries, along the array's axes

	indexes, unwrapped cache.Owner // by pack number
}

const (
	entrySize = 16
	// absent is both the offset and the length of a chunk that is not stored.
	absent = math.MaxUint64
)

// unwrap returns a chunk pack with the codecs that follow the sharding codec undone.
// Writers seldom use any, since the whole pack must then be decoded at once.
func (p *pipeline) unwrap(stored section, number int64) (section, error) {
	if len(p.stages) == 0 {
		return stored, nil
	}
	if err := p.checkStored(stored); err != nil {
		return section{}, err
	}
	key := cache.Key{Owner: p.packing.unwrapped, Part: number}
	pack, err := p.decodeCached(key, stored)
	source := readerFunc(func(dst []byte, offset int64) (int, error) {
		pack, err := p.decodeCached(key, stored)
		if err != nil {
			return 0, err
		}
		return copyAt(dst, pack, offset)
	})
	return section{source: source, name: stored.name, size: int64(len(pack)), inCache: true}, err
}

// find returns the chunk of a pack that holds an element, if it is stored.
func (s *packing) find(pack section, number int64, element []int64) (chunk section, found bool, err error) {
	indexSize := s.index.stored.bytes
	if pack.size < indexSize {
		return section{}, false, pack.damage(fmt.Errorf("has %d bytes, too few for a shard index of %d", pack.size, indexSize))
	}
	dataStart, dataEnd, indexStart := int64(0), pack.size-indexSize, pack.size-indexSize
	if s.indexFirst {
		dataStart, dataEnd, indexStart = indexSize, pack.size, 0
	}
	index, err := s.index.cache.Bytes(cache.Key{Owner: s.indexes, Part: number}, int(array.Count(s.counts))*entrySize, func(dst []byte) error {
		return s.readIndex(dst, pack, indexStart)
	})
	if err != nil {
		return section{}, false, err
	}
	defer index.Release()

	var entry int64
	for i, length := range s.inner.chunkShape {
		entry += element[i] / length % s.counts[i] * s.strides[i]
	}
	offset, size := array.As[uint64](index.Bytes())[2*entry], array.As[uint64](index.Bytes())[2*entry+1]
	if offset == absent && size == absent {
		return section{}, false, nil
	}
	if offset < uint64(dataStart) || offset > uint64(dataEnd) || size > uint64(dataEnd)-offset {
		s.index.cache.Drop(cache.Key{Owner: s.indexes, Part: number})
		return section{}, false, pack.damage(fmt.Errorf(
			"the shard index puts chunk %d at byte %d with %d bytes, outside the data from byte %d to %d", entry, offset, size, dataStart, dataEnd))
	}
	return pack.part(int64(offset), int64(size)), true, nil
}

func (s *packing) readIndex(dst []byte, pack section, start int64) error {
	stored := pack.part(start, s.index.stored.bytes)
	stored.name, stored.isPart = stored.name+": shard index", false
	err := s.index.decodeInto(dst, stored)
	// ExZarr writes its own layout of index, which without a checksum could be misread
	// as valid. So look for it after a failure, or if the sizes do not add up.
	if source.IsTemporary(err) || err == nil && (len(s.index.stages) > 0 || totalSize(dst) == pack.size-stored.size) {
		return err
	}
	switch exZarr, unread := s.isExZarr(pack); {
	case unread != nil:
		return unread
	case exZarr:
		return stored.damage(errors.New("is in ExZarr's own layout, not in Zarr's"))
	}
	return err
}

// totalSize returns the length of all chunks in an index.
func totalSize(index []byte) (total int64) {
	for entry := range slices.Chunk(array.As[int64](index), 2) {
		total += max(entry[1], 0)
	}
	return total
}

// isExZarr reports whether ExZarr wrote a chunk pack. Its index has the number of
// chunks, the position of each and then the entries. The index's length is in the pack's
// first or last 8 bytes.
func (s *packing) isExZarr(pack section) (_ bool, err error) {
	word := func(offset, size int64) int64 {
		var value [8]byte
		if offset < 0 || offset > pack.size-size || err != nil {
			return -1
		}
		_, err = pack.ReadAt(value[:size], offset)
		return int64(binary.LittleEndian.Uint64(value[:]))
	}
	var start, length int64
	if s.indexFirst {
		start, length = 8, word(0, 8)
	} else {
		length = word(pack.size-8, 8)
		start = pack.size - 8 - length
	}
	rank, chunks := int64(len(s.counts)), word(start, 4)
	entries := chunks * (4 + 4*rank + entrySize)
	checksum := s.index.stored.bytes - array.Count(s.counts)*entrySize
	matches := chunks > 0 && length == 4+entries+checksum && word(start+4, 4) == rank
	return matches, err
}
