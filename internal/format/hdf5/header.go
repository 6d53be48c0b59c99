package hdf5

import (
	"errors"
	"slices"
)

// A messageType says what a message of an object header describes.
type messageType int

const (
	dataspaceMessage     messageType = 0x01
	linkInfoMessage      messageType = 0x02
	datatypeMessage      messageType = 0x03
	oldFillMessage       messageType = 0x04
	fillMessage          messageType = 0x05
	linkMessage          messageType = 0x06
	externalMessage      messageType = 0x07
	layoutMessage        messageType = 0x08
	filterMessage        messageType = 0x0b
	attributeMessage     messageType = 0x0c
	sharedTableMessage   messageType = 0x0f
	continuationMessage  messageType = 0x10
	symbolTableMessage   messageType = 0x11
	driverMessage        messageType = 0x14
	attributeInfoMessage messageType = 0x15
	cacheImageMessage    messageType = 0x18

	lastKnownMessage = cacheImageMessage
)

// Flags of a message.
const (
	isShared    = 1 << 1
	isEssential = 1 << 7 // a reader that does not know the message's type must fail
)

type message struct {
	kind    messageType
	shared  bool // data does not hold the message, but says where it is stored
	data    []byte
	address int64 // where data is in the file
}

// A header is the messages that describe an object.
type header []message

func (h header) find(kind messageType) (message, bool) {
	if i := slices.IndexFunc(h, func(m message) bool { return m.kind == kind }); i >= 0 {
		return h[i], true
	}
	return message{}, false
}

func (h header) has(kind messageType) bool {
	_, ok := h.find(kind)
	return ok
}

// An extent is a range of the file.
type extent struct{ address, size int64 }

// A headerFormat is how the blocks of one header frame their messages.
type headerFormat struct {
	modern    bool // version 2: unaligned, with signatures and checksums
	orderSize int  // the width of a message's creation order
	prefix    int  // bytes before the first message
}

func (f *file) readHeader(address int64) (header, error) {
	format, first, err := f.readHeaderPrefix(address)
	if err != nil {
		return nil, err
	}
	var h header
	w := f.newWalk()
	for blocks := []extent{first}; len(blocks) > 0; blocks = blocks[1:] {
		block := blocks[0]
		if err := w.visit(block.address, block.size); err != nil {
			return nil, err
		}
		c := f.at("object header", block.address, block.size)
		if block == first {
			c.skip(format.prefix)
		} else if format.modern {
			c.signature("OCHK")
		}
		for _, m := range format.parseMessages(c, block.address) {
			if m.kind != continuationMessage {
				h = append(h, m)
				continue
			}
			next := f.cursor("continuation", m.data)
			blocks = append(blocks, extent{next.address(), next.length()})
			c.fail(next.err)
		}
		if c.err != nil {
			return nil, c.err
		}
	}
	return h, nil
}

// readHeaderPrefix returns the format of a header, and its first block.
func (f *file) readHeaderPrefix(address int64) (headerFormat, extent, error) {
	const (
		maxPrefix   = 34
		tracksOrder = 1 << 2
		hasLimits   = 1 << 4
		hasTimes    = 1 << 5
	)
	c := f.atMost("object header", address, maxPrefix)
	if c.byte() == 1 {
		c.skip(7) // counts of messages and of links
		size := c.count(4)
		c.skip(4)
		return headerFormat{prefix: c.at}, extent{address, int64(c.at) + size}, c.err
	}
	c.at = 0
	c.signature("OHDR")
	c.version(2, 2)
	format, flags := headerFormat{modern: true}, c.byte()
	if flags&tracksOrder != 0 {
		format.orderSize = 2
	}
	if flags&hasTimes != 0 {
		c.skip(16)
	}
	if flags&hasLimits != 0 {
		c.skip(4)
	}
	size := c.count(1 << (flags & 3))
	format.prefix = c.at
	return format, extent{address, int64(c.at) + size + checksumSize}, c.err
}

// parseMessages parses the rest of the block at address.
func (format headerFormat) parseMessages(c *cursor, address int64) []message {
	typeSize, padding := 2, 3
	if format.modern {
		typeSize, padding = 1, format.orderSize
		start := c.at
		c.skip(c.left() - checksumSize)
		c.checksum()
		if c.err != nil {
			return nil
		}
		c.data, c.at = c.data[:len(c.data)-checksumSize], start
	}
	var messages []message
	for c.err == nil && c.left() >= typeSize+3+padding {
		kind, size, flags := messageType(c.uint(typeSize)), c.uint16(), c.byte()
		c.skip(padding)
		m := message{kind: kind, shared: flags&isShared != 0, address: address + int64(c.at)}
		m.data = c.bytes(size)
		if kind > lastKnownMessage && flags&isEssential != 0 {
			c.fail(unsupportedf("header message of type %d", kind))
		}
		if kind != 0 { // type 0 is padding
			messages = append(messages, m)
		}
	}
	return messages
}

// open returns a cursor over the content of m, which it fetches if m is shared.
func (f *file) open(what string, m message) *cursor {
	c := f.cursor(what, m.data)
	if !m.shared {
		return c
	}
	const inHeap = 1
	var err error
	switch version, place := c.version(1, 3), c.byte(); {
	case version == 3 && place == inHeap:
		m.data, err = f.heapedMessage(m.kind, c.bytes(c.left()))
	case version == 1:
		c.skip(6 + f.lengthSize)
		fallthrough
	default:
		m.data, err = f.committedMessage(m.kind, c.address())
	}
	c.fail(err)
	c.data, c.at = m.data, 0
	return c
}

// committedMessage returns a message that another object's header holds.
func (f *file) committedMessage(kind messageType, address int64) ([]byte, error) {
	h, err := f.readHeader(address)
	if err != nil {
		return nil, err
	}
	if m, ok := h.find(kind); ok && !m.shared {
		return m.data, nil
	}
	return nil, errors.New("a shared message is not where it is said to be")
}

// heapedMessage returns a message from the file's table of shared messages.
func (f *file) heapedMessage(kind messageType, id []byte) ([]byte, error) {
	data, err := f.committedMessage(sharedTableMessage, f.superblock.extension)
	if err != nil {
		return nil, err
	}
	c := f.cursor("shared message table", data)
	c.version(0, 0)
	address, indexes := c.address(), c.byte()
	table := f.at(c.what, address, int64(4+indexes*(14+2*f.addressSize)+checksumSize))
	table.signature("SMTB")
	if kind == oldFillMessage { // one flag of an index stands for both kinds
		kind = fillMessage
	}
	address = undefined
	for range indexes {
		table.skip(2)
		kinds := table.uint16()
		table.skip(10 + f.addressSize) // the index itself, which only writers need
		heap := table.address()
		if kinds>>kind&1 != 0 {
			address = heap
		}
	}
	table.checksum()
	c.fail(table.err)
	if c.err != nil {
		return nil, c.err
	}
	heap, err := f.openFractalHeap(address)
	if err != nil {
		return nil, err
	}
	return heap.object(id)
}
