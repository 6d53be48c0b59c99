package zarr

import (
	"errors"
	"fmt"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/source"
)

// maxReadWhole is the size up to which reading a whole section once is cheaper than
// reading two parts of it, on a network filesystem.
const maxReadWhole = 256 << 10

// A section is a range of a stored object: all of it, a nested chunk pack or a chunk.
type section struct {
	source       io.ReaderAt
	name         string // of the object
	offset, size int64
	inCache      bool // reading it needs no operation on the storage
	isPart       bool
	cacheKey     cache.Key // set by [section.cached]
}

func sectionOf(object Object) section {
	return section{source: object, name: object.Name(), size: object.Size()}
}

// part returns a range that lies within s.
func (s section) part(offset, size int64) section {
	s.offset, s.size, s.isPart = s.offset+offset, size, true
	return s
}

// ReadAt implements [io.ReaderAt] for ranges that lie within s.
func (s section) ReadAt(dst []byte, offset int64) (int, error) {
	n, err := s.source.ReadAt(dst, s.offset+offset)
	switch {
	case n == len(dst):
		return n, nil
	case errors.Is(err, io.EOF):
		return n, s.damage(io.ErrUnexpectedEOF)
	default:
		return n, err
	}
}

// load reads the section into a scratch buffer, which the caller must release.
func (s section) load(c *cache.Cache) (*cache.Entry, error) {
	if s.size > grid.MaxBlockSize {
		return nil, s.damage(fmt.Errorf("has %d compressed bytes, over the limit of 2 GiB", s.size))
	}
	scratch, err := c.Scratch(int(s.size))
	if err != nil {
		return nil, err
	}
	if err := parallel.Safely(func() error { _, err := s.ReadAt(scratch.Bytes(), 0); return err }); err != nil {
		scratch.Release()
		return nil, err
	}
	return scratch, nil
}

// damage adds the object's name and the offset of s to an error. Unless the error is
// temporary, it also has the source forget the bytes of s. It returns nil for nil.
func (s section) damage(err error) error {
	if err != nil && !source.IsTemporary(err) {
		source.Forget(s.source, s.offset, s.size)
	}
	switch {
	case err == nil:
		return nil
	case s.isPart:
		return fmt.Errorf("%s: at byte %d: %w", s.name, s.offset, err)
	default:
		return fmt.Errorf("%s: %w", s.name, err)
	}
}

// cached returns a section whose first read loads all of s into the cache. It returns a
// large s unchanged.
func (s section) cached(c *cache.Cache) section {
	if s.inCache || s.size > maxReadWhole {
		return s
	}
	s.cacheKey = cache.Key{Owner: cache.NewOwner()}
	s.inCache, s.source = true, cachedSection{s, c}
	return s
}

// A cachedSection reads a section through one entry of the cache.
type cachedSection struct {
	whole section
	cache *cache.Cache
}

func (h cachedSection) ReadAt(dst []byte, offset int64) (int, error) {
	content, err := h.cache.Bytes(h.whole.cacheKey, int(h.whole.size), func(dst []byte) error {
		_, err := h.whole.ReadAt(dst, 0)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer content.Release()
	return copyAt(dst, content.Bytes(), offset-h.whole.offset)
}

// Forget implements [source.Forgetter].
func (h cachedSection) Forget(int64, int64) {
	source.Forget(h.whole.source, h.whole.offset, h.whole.size)
	h.cache.Drop(h.whole.cacheKey)
}

type readerFunc func(dst []byte, offset int64) (int, error)

func (f readerFunc) ReadAt(dst []byte, offset int64) (int, error) { return f(dst, offset) }

func copyAt(dst, content []byte, offset int64) (int, error) {
	if offset+int64(len(dst)) > int64(len(content)) {
		return 0, io.EOF
	}
	return copy(dst, content[offset:]), nil
}
