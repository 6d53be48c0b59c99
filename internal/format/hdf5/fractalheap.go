package hdf5

import (
	"cmp"
	"errors"

	"github.com/shardfs/shardfs/internal/codec"
)

// A fractalHeap holds the links or attributes that do not fit an object's header. Its
// address space is a table with width blocks in each row. From the third row on, each
// row's blocks are twice the size of the previous row's. A block of over maxDirect bytes
// is itself such a table.
type fractalHeap struct {
	blockCache
	idSize               int
	offsetSize, sizeSize int // the widths of the fields of an id
	checksummed          bool
	width, startSize     int64
	maxDirect            int64
	root                 int64
	rootRows             int // 0 if the root is a direct block
	huge                 *bTree2
}

func (f *file) openFractalHeap(address int64) (*fractalHeap, error) {
	const checksumsBlocks = 1 << 1
	c := f.at("fractal heap", address, int64(26+12*f.lengthSize+3*f.addressSize))
	c.signature("FRHP")
	c.version(0, 0)
	h := &fractalHeap{blockCache: f.newBlockCache(), idSize: c.uint16()}
	if c.uint16() != 0 {
		c.fail(unsupportedf("compressed links or attributes"))
	}
	h.checksummed = c.byte()&checksumsBlocks != 0
	maxObject := c.count(4)
	c.skip(f.lengthSize)
	hugeIndex := c.address()
	c.skip(9*f.lengthSize + f.addressSize) // statistics of free and used space
	h.width, h.startSize, h.maxDirect = c.count(2), c.length(), c.length()
	h.offsetSize = ceilDiv(c.uint16(), 8)
	h.sizeSize = min(ceilDiv(log2(h.maxDirect), 8), encodedSize(maxObject))
	c.skip(2)
	h.root, h.rootRows = c.address(), c.uint16()
	c.checksum()
	c.require(powerOfTwo(h.width) && powerOfTwo(h.startSize) && powerOfTwo(h.maxDirect) &&
		h.startSize <= min(h.maxDirect, maxMetadata) && h.offsetSize <= 8, "has an impossible table")
	if c.err == nil && hugeIndex != undefined {
		h.huge, c.err = f.openBTree2(hugeIndex)
	}
	return h, c.err
}

// object returns the object that has an id.
func (h *fractalHeap) object(id []byte) ([]byte, error) {
	const managed, huge, tiny = 0, 1, 2
	c := h.file.cursor("heap id", id[:min(len(id), h.idSize)])
	first := c.byte()
	switch kind := first >> 4; kind {
	case managed:
		offset, size := c.count(h.offsetSize), c.count(h.sizeSize)
		if c.err != nil {
			return nil, c.err
		}
		block := h.seek(offset)
		data := block.bytes(int(size))
		return data, block.err
	case huge:
		return h.hugeObject(c)
	case tiny:
		data := c.bytes(first&0xf + 1)
		return data, c.err
	default:
		return nil, unsupportedf("heap id of type %d", kind)
	}
}

// seek returns a cursor at an offset of the heap's space.
func (h *fractalHeap) seek(offset int64) *cursor {
	f, firstRow := h.file, h.width*h.startSize
	address, size, rows := h.root, h.startSize, h.rootRows
	for rows > 0 {
		row := 0
		size = h.startSize
		if offset >= firstRow {
			row = log2(offset/firstRow) + 1
			size, offset = size<<(row-1), offset-firstRow<<(row-1)
		}
		// This block has no type byte, so file.block has already skipped the first
		// byte of the heap's address.
		prefix := int64(f.addressSize + h.offsetSize - 1)
		c := h.block("heap table", "FHIB", address, prefix+int64(rows)*h.width*int64(f.addressSize))
		c.skip(int(prefix + (int64(row)*h.width+offset/size)*int64(f.addressSize)))
		address, offset, rows = c.address(), offset%size, 0
		if size > h.maxDirect {
			rows = log2(size/firstRow) + 1 // fewer than before, so the descent ends
		}
		if c.err != nil {
			return c
		}
	}
	c := h.get("heap block", address, func() ([]byte, error) { return h.readDirect(address, size) })
	c.skip(int(offset))
	return c
}

func (h *fractalHeap) readDirect(address, size int64) ([]byte, error) {
	c := h.file.at("heap block", address, size)
	c.signature("FHDB")
	c.skip(1 + h.file.addressSize + h.offsetSize)
	if h.checksummed {
		field := c.bytes(checksumSize)
		stored := littleEndian(field)
		clear(field)
		c.require(stored == uint64(codec.Lookup3(c.data, 0)), "fails its checksum")
	}
	return c.data, c.err
}

// hugeObject returns an object that is stored outside the heap's blocks.
func (h *fractalHeap) hugeObject(id *cursor) ([]byte, error) {
	f := h.file
	place := id
	// An id that is too short for an address and a size is a key into the index.
	if placeSize := f.addressSize + f.lengthSize; id.left() < placeSize {
		if h.huge == nil || h.huge.recordSize != placeSize+f.lengthSize {
			return nil, errors.New("fractal heap lacks its index of huge objects")
		}
		key := id.uint(min(id.left(), 8))
		record, err := h.huge.find(func(record []byte) int { return cmp.Compare(littleEndian(record[placeSize:]), key) })
		place = f.cursor("record of a huge object", record)
		place.fail(err)
	}
	address, size := place.address(), place.length()
	if place.err != nil {
		return nil, place.err
	}
	return f.read(address, size)
}
