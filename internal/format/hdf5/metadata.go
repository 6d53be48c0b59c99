package hdf5

import (
	"fmt"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
)

const (
	// pageSize is the unit in which metadata is read. Structures are small and
	// clustered, and on a network filesystem each read is a round trip.
	pageSize = 64 << 10
	// maxMetadata bounds one structure, and the sum of those that one [walk] visits.
	maxMetadata = 256 << 20
)

// within refuses a range that is not all in the file.
func (f *file) within(address, size int64) error {
	if address < 0 || size < 0 || size > f.size()-address {
		return fmt.Errorf("%d bytes at address %d lie outside the file", size, address)
	}
	return nil
}

// readData fills dst from the file, without using the cache.
func (f *file) readData(dst []byte, address int64) error {
	_, err := f.ReadAt(dst, address)
	return err
}

// ReadAt is the one place where the source is read. Callers have checked the range, so a
// short read is a failure. It never returns a bare io.EOF, which could be mistaken for
// the end of an array.
func (f *file) ReadAt(dst []byte, address int64) (int, error) {
	n, err := f.source.ReadAt(dst, f.base+address)
	if n == len(dst) {
		return n, nil
	}
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped io.EOF has a cause that must be kept
		err = io.ErrUnexpectedEOF
	}
	return n, readError{err}
}

// read returns a copy of some metadata.
func (f *file) read(address, size int64) ([]byte, error) {
	if err := f.within(address, size); err != nil {
		return nil, err
	}
	if size > maxMetadata {
		return nil, unsupportedf("metadata of %d bytes, over the limit of %d", size, maxMetadata)
	}
	data := make([]byte, size)
	if size > pageSize {
		return data, f.readData(data, address)
	}
	for rest, at := data, f.base+address; len(rest) > 0; {
		start := at - at%pageSize
		page, err := f.cache.Bytes(cache.Key{Owner: f.pages, Part: start}, int(min(pageSize, f.source.Size()-start)),
			func(dst []byte) error { return f.readData(dst, start-f.base) })
		if err != nil {
			return nil, err
		}
		n := copy(rest, page.Bytes()[at-start:])
		page.Release()
		rest, at = rest[n:], at+int64(n)
	}
	return data, nil
}

// forget drops a damaged range from all caches, in case it came from a corrupt response
// of a server.
func (f *file) forget(address, size int64) {
	if address == undefined || !f.cache.Work.IsRemote() {
		return
	}
	start := f.base + address
	source.Forget(f.source, start, size)
	for page := start - start%pageSize; page < start+size; page += pageSize {
		f.cache.Drop(cache.Key{Owner: f.pages, Part: page})
	}
}

// at returns a cursor over size bytes at address. If they cannot be read, the cursor has
// the error.
func (f *file) at(what string, address, size int64) *cursor {
	data, err := f.read(address, size)
	c := f.cursor(fmt.Sprintf("%s at %d", what, address), data)
	c.origin = address
	if err != nil {
		c.fail(fmt.Errorf("%s: %w", what, err))
	}
	return c
}

// atMost is like at, for a small structure whose size is only known once it has
// been parsed. It stops at the end of the file.
func (f *file) atMost(what string, address, size int64) *cursor {
	return f.at(what, address, max(min(size, f.size()-address), 1))
}

// blockOverhead is the signature, version, type and checksum of a block.
const blockOverhead = 4 + 1 + 1 + checksumSize

// block reads a structure that has a signature, a version of 0, a type, size
// bytes of content and a checksum. It returns the content.
func (f *file) block(what, signature string, address, size int64) ([]byte, error) {
	c := f.at(what, address, size+blockOverhead)
	c.signature(signature)
	c.skip(2) // the version and the type, which repeat those of the owning header
	content := c.bytes(int(size))
	c.checksum()
	return content, c.err
}

// A blockCache keeps the verified blocks of one index or heap.
type blockCache struct {
	file  *file
	owner cache.Owner
}

func (f *file) newBlockCache() blockCache { return blockCache{f, cache.NewOwner()} }

// get returns a cursor over the block at address. load must not call get.
func (b blockCache) get(what string, address int64, load func() ([]byte, error)) *cursor {
	data, err := cache.Value(b.file.cache, cache.Key{Owner: b.owner, Part: address}, func() ([]byte, int, error) {
		data, err := load()
		return data, len(data), err
	})
	c := b.file.cursor(what, data)
	c.fail(err)
	return c
}

// block is like [file.block], but caches the content.
func (b blockCache) block(what, signature string, address, size int64) *cursor {
	return b.get(what, address, func() ([]byte, error) { return b.file.block(what, signature, address, size) })
}

// A walk limits the work of following linked structures. In a sound file they
// neither repeat nor overlap, so together they cannot be larger than the file.
type walk struct {
	seen map[int64]bool
	left int64
}

func (f *file) newWalk() *walk {
	return &walk{seen: make(map[int64]bool), left: min(f.size(), maxMetadata)}
}

// visit counts the structure at address, which must not have been visited before.
func (w *walk) visit(address, size int64) error {
	if w.seen[address] {
		return fmt.Errorf("metadata at %d is linked in a cycle", address)
	}
	w.seen[address] = true
	return w.spend(size)
}

// spend counts size bytes against the limit.
func (w *walk) spend(size int64) error {
	w.left -= size
	if w.left < 0 {
		return fmt.Errorf("has more metadata than the file holds, or than the limit of %d bytes", maxMetadata)
	}
	return nil
}
