package zarrv3

import (
	"fmt"
	"math"

	"github.com/shardfs/shardfs/internal/array"
	"github.com/shardfs/shardfs/internal/cache"
)

// sharding is how chunks are packed in a shard, beside an index that has the
// offset and the length of each.
type sharding struct {
	inner, index    *pipeline
	indexFirst      bool
	counts, strides []int64 // of the index's entries, along the array's axes

	indexes, unwrapped cache.Owner // by shard number
}

const (
	entrySize = 16
	// absent is both the offset and the length of a chunk that is not stored.
	absent = math.MaxUint64
)

// unwrap undoes the codecs that follow the sharding codec. That takes the whole
// shard, so writers seldom use any.
func (p *pipeline) unwrap(stored section, number int64) (section, error) {
	if len(p.stages) == 0 {
		return stored, nil
	}
	if err := p.stored.check(stored.size); err != nil {
		return section{}, stored.damage(err)
	}
	key := cache.Key{Owner: p.sharding.unwrapped, Part: number}
	shard, err := p.decodeCached(key, stored)
	source := readerFunc(func(dst []byte, offset int64) (int, error) {
		shard, err := p.decodeCached(key, stored)
		if err != nil {
			return 0, err
		}
		return copyAt(dst, shard, offset)
	})
	return section{source: source, name: stored.name, size: int64(len(shard)), inCache: true}, err
}

// find returns the chunk of a shard that holds an element, if it is stored.
func (s *sharding) find(shard section, number int64, element []int64) (chunk section, found bool, err error) {
	indexSize := s.index.stored.bytes
	if shard.size < indexSize {
		return section{}, false, shard.damage(fmt.Errorf("has %d bytes, too few for a shard index of %d", shard.size, indexSize))
	}
	dataStart, dataEnd, indexStart := int64(0), shard.size-indexSize, shard.size-indexSize
	if s.indexFirst {
		dataStart, dataEnd, indexStart = indexSize, shard.size, 0
	}
	index, err := s.index.cache.Bytes(cache.Key{Owner: s.indexes, Part: number}, int(array.Count(s.counts))*entrySize, func(dst []byte) error {
		return s.readIndex(dst, shard, indexStart)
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
		return section{}, false, shard.damage(fmt.Errorf(
			"the shard index puts chunk %d at byte %d with %d bytes, outside the data from byte %d to %d", entry, offset, size, dataStart, dataEnd))
	}
	return shard.part(int64(offset), int64(size)), true, nil
}

func (s *sharding) readIndex(dst []byte, shard section, start int64) error {
	stored := shard.part(start, s.index.stored.bytes)
	stored.name, stored.isPart = stored.name+": shard index", false
	return s.index.decodeInto(dst, stored)
}
