package zarr

import (
	"errors"
	"io/fs"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/source"
)

// A locator finds the stored bytes of an array's innermost chunks.
type locator struct {
	objects  Objects
	path     string
	keys     keyEncoding
	layout   grid.Layout
	pipeline *pipeline
	owner    cache.Owner // of the open objects, by their C-order number
	// opened records the versions of the objects. The cache may keep an object's index
	// or blocks longer than the object itself, and those must never be mixed with a
	// newer version.
	opened source.Snapshot
}

// A storedObject holds a chunk or a chunk pack. A nil one is absent.
type storedObject struct {
	section
	inputs source.Inputs
}

// objectFootprint estimates the memory of an open object, including its name.
const objectFootprint = 1024

// corner returns the index of the first element of the innermost chunk at position.
func (l *locator) corner(position []int64) []int64 {
	corner := make([]int64, len(position))
	for i, index := range position {
		corner[i] = index * l.layout.ChunkShape[i]
	}
	return corner
}

// number returns the C-order number of the chunk of p that holds an element.
func (l *locator) number(p *pipeline, element []int64) (number int64) {
	for i, length := range p.chunkShape {
		number = number*grid.CountAlong(l.layout.Shape[i], length) + element[i]/length
	}
	return number
}

// object opens the object that holds an element, and reads nothing.
func (l *locator) object(element []int64) (*storedObject, error) {
	p := l.pipeline
	number := l.number(p, element)
	return cache.Value(p.cache, cache.Key{Owner: l.owner, Part: number}, func() (*storedObject, int, error) {
		position := make([]int64, len(element))
		for i, length := range p.chunkShape {
			position[i] = element[i] / length
		}
		object, err := l.open(l.keys.keys(position))
		if object == nil {
			return nil, 0, err
		}
		s := sectionOf(object)
		if p.packing != nil && len(p.stages) == 0 {
			s = s.cached(p.cache)
		}
		return &storedObject{s, inputsOf(object)}, objectFootprint, nil
	})
}

// open opens the object under the first of keys that exists, or returns nil.
func (l *locator) open(keys []string) (Object, error) {
	first := join(l.path, keys[0]) // the version is recorded under this key
	for _, key := range keys {
		object, err := l.objects.Open(join(l.path, key))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = l.checkVersion(first, versionOf(object), object.Name())
		}
		if err != nil {
			return nil, err
		}
		return object, nil
	}
	return nil, l.checkVersion(first, source.Version{}, first)
}

// maxVersions bounds the versions that an Array records, to keep it small. Most arrays
// have far fewer objects.
const maxVersions = 4096

func (l *locator) checkVersion(key string, found source.Version, name string) error {
	if _, err := l.opened.Check(key, found, maxVersions); err != nil {
		return source.Stale(name)
	}
	return nil
}

// find returns the stored bytes of the innermost chunk at position, if it has any.
func (l *locator) find(position []int64) (s section, found bool, err error) {
	element := l.corner(position)
	object, err := l.object(element)
	if object == nil {
		return section{}, false, err
	}
	s, p := object.section, l.pipeline
	for ; p.packing != nil; p = p.packing.inner {
		number := l.number(p, element)
		if s, err = p.unwrap(s, number); err != nil {
			return section{}, false, err
		}
		s, found, err = p.packing.find(s, number, element)
		if !found {
			return section{}, false, err
		}
	}
	return s, true, p.checkStored(s)
}

// maxAnnounced keeps a small read from fetching all of a huge chunk.
const maxAnnounced = 16 << 20

// chunk implements [grid.Locator] for elements of a fixed size.
func (l *locator) chunk(position []int64) (grid.Chunk, error) {
	s, found, err := l.find(position)
	if err != nil || !found {
		return grid.Chunk{}, err
	}
	p := l.pipeline.innermost()
	// On a server, fetching the whole chunk is quicker than fetching its header and then
	// some blocks.
	if len(p.stages) > 0 && s.size <= maxAnnounced {
		source.Announce(s.source, s.offset, s.size)
	}
	switch {
	case len(p.stages) == 0:
		return grid.Chunk{Plain: s}, nil
	case len(p.stages) == 1 && p.stages[0].role == roleBlosc && p.stages[0].decoded.bytes > minBlockwise:
		return bloscChunk(s, p.stages[0].decoded.bytes, p.cache)
	default:
		return grid.Chunk{Decode: func(dst []byte, _ int64) error { return p.decodeInto(dst, s) }}, nil
	}
}
