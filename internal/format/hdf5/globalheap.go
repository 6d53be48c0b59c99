package hdf5

import (
	"fmt"
	"unsafe"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// A collection is a part of the global heap. It holds objects by their index, as
// strings, so that any number of values can share their memory.
type collection []string

func (f *file) collection(address int64) (collection, error) {
	return cache.Value(f.cache, cache.Key{Owner: f.collections, Part: address}, func() (collection, int, error) {
		// The collection and each object start with 8 bytes and a size.
		const align = 8
		prefixSize := roundUp(8+f.lengthSize, align)
		prefix := f.at("global heap", address, int64(prefixSize))
		prefix.signature("GCOL")
		prefix.skip(4)
		size := prefix.length()
		if prefix.err != nil {
			return nil, 0, prefix.err
		}
		c := f.at("global heap", address, size)
		c.skip(prefixSize)
		var objects collection
		for text := string(c.data); c.err == nil && c.left() >= prefixSize; {
			index := c.uint16()
			if index == 0 { // the free space, which comes last
				break
			}
			c.skip(6)
			size := int(c.length())
			c.skip(prefixSize - 8 - f.lengthSize)
			start := c.at
			c.skip(roundUp(size, align))
			if c.err == nil {
				objects = append(objects, make(collection, max(index+1-len(objects), 0))...)
				objects[index] = text[start : start+size]
			}
		}
		return objects, len(c.data) + cap(objects)*int(unsafe.Sizeof("")), c.err
	})
}

// A heapReader reads variable-length values. It remembers the last collection,
// which neighbouring values share, and so is for one goroutine.
type heapReader struct {
	file    *file
	address int64
	objects collection
}

// descriptorSize returns the size of a descriptor, which a dataset stores in
// place of a variable-length value: the number of items, the address of a
// collection, and an index in that collection.
func (f *file) descriptorSize() int { return 4 + f.addressSize + 4 }

// value returns the items, of itemSize bytes each, that a descriptor stands for.
func (r *heapReader) value(descriptor []byte, itemSize int) (string, error) {
	indexAt := len(descriptor) - 4
	size := littleEndian(descriptor[:4]) * uint64(itemSize)
	address, index := int64(littleEndian(descriptor[4:indexAt])), littleEndian(descriptor[indexAt:])
	if size == 0 || address == 0 {
		return "", nil
	}
	if address != r.address {
		objects, err := r.file.collection(address)
		if err != nil {
			return "", err
		}
		r.address, r.objects = address, objects
	}
	if index >= uint64(len(r.objects)) || uint64(len(r.objects[index])) != size {
		return "", fmt.Errorf("global heap at %d has no object %d of %d bytes", address, index, size)
	}
	return r.objects[index], nil
}
