package hdf5

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
)

// What a version 1 B-tree indexes.
const (
	groupNode = 0
	chunkNode = 1
)

// anyLevel is the expected level of a root node, which can have any.
const anyLevel = -1

// readBTree1Node returns a node up to its last child: a prefix, then a key and
// an address for each child.
func (f *file) readBTree1Node(address int64, kind, keySize int) ([]byte, error) {
	c := f.at("B-tree node", address, int64(8+2*f.addressSize))
	c.signature("TREE")
	c.require(c.byte() == kind, "is of the wrong type")
	c.skip(1)
	children := c.uint16()
	if c.err != nil {
		return nil, c.err
	}
	return f.read(address, int64(len(c.data)+children*(keySize+f.addressSize)))
}

// parseBTree1Prefix moves c to the first key of a node. It fails c unless the node is on
// the expected level, so a descent cannot loop.
func parseBTree1Prefix(c *cursor, expected int) (level, children int) {
	c.skip(5)
	level, children = c.byte(), c.uint16()
	c.skip(2 * c.file.addressSize) // the siblings
	c.require(expected == anyLevel || level == expected, "has a node on the wrong level")
	return level, children
}

// A chunkTree1 is the version 1 B-tree that indexes chunks in the oldest format. A key is a chunk's
// size and filter mask, the position of its first element, and a zero.
type chunkTree1 struct {
	blockCache
	root       int64
	chunkShape []int64
}

func (t *chunkTree1) keySize() int { return 8 + 8*len(t.chunkShape) + 8 }

func (t *chunkTree1) find(position []int64) (storedChunk, error) {
	entrySize := t.keySize() + t.file.addressSize
	compare := func(entry []byte) int { return comparePosition(entry[8:], position, t.chunkShape) }
	for address, expected := t.root, anyLevel; ; {
		c := t.get("chunk B-tree", address, func() ([]byte, error) { return t.load(address) })
		level, children := parseBTree1Prefix(c, expected)
		entries := c.bytes(children * entrySize)
		if c.err != nil {
			return unwritten, c.err
		}
		i := sort.Search(children, func(i int) bool { return compare(entries[i*entrySize:]) > 0 }) - 1
		if i < 0 || level == 0 && compare(entries[i*entrySize:]) != 0 {
			return unwritten, nil
		}
		c = t.file.cursor(c.what, entries[i*entrySize:])
		chunk := storedChunk{size: c.count(4), skipped: c.uint(4)}
		c.skip(t.keySize() - 8)
		chunk.address = c.address()
		c.require(chunk.address != undefined, "has an entry without an address")
		if level == 0 || c.err != nil {
			return chunk, c.err
		}
		address, expected = chunk.address, level-1
	}
}

// load reads a node and checks that its keys are in order and on the grid. The
// node has no checksum, and a damaged key would make a chunk look unwritten.
func (t *chunkTree1) load(address int64) ([]byte, error) {
	data, err := t.file.readBTree1Node(address, chunkNode, t.keySize())
	if err != nil {
		return nil, err
	}
	c := t.file.cursor(fmt.Sprintf("chunk B-tree node at %d", address), data)
	_, children := parseBTree1Prefix(c, anyLevel)
	c.require(children > 0 || address == t.root, "is empty")
	previous, current := make([]int64, len(t.chunkShape)), make([]int64, len(t.chunkShape))
	for i := range children {
		c.skip(8)
		for axis, length := range t.chunkShape {
			current[axis] = c.count(8)
			c.require(current[axis]%length == 0, "has a key off the grid")
		}
		c.skip(8 + t.file.addressSize)
		c.require(i == 0 || slices.Compare(previous, current) < 0, "has keys out of order")
		previous, current = current, previous
	}
	return data, c.err
}

// comparePosition compares a stored position with a position in the grid. If scale is
// not nil, the grid position is first multiplied by it.
func comparePosition(stored []byte, position, scale []int64) int {
	for axis, want := range position {
		if scale != nil {
			want *= scale[axis]
		}
		switch have := binary.LittleEndian.Uint64(stored[8*axis:]); {
		case have < uint64(want):
			return -1
		case have > uint64(want):
			return 1
		}
	}
	return 0
}
