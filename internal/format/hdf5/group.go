package hdf5

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/shardfs/shardfs/internal/base/cache"
)

type linkKind int

const (
	hardLink     linkKind = 0
	softLink     linkKind = 1
	externalLink linkKind = 64
)

// A link is an entry of a group.
type link struct {
	name    string
	kind    linkKind
	address int64  // of a hard link
	target  string // a soft link's path, or an external link's file
}

// links returns the links of the object at address, sorted by name.
func (f *file) links(address int64) ([]link, error) {
	return cache.Value(f.cache, cache.Key{Owner: f.groups, Part: address}, func() ([]link, int, error) {
		links, err := f.readLinks(address, everyMember)
		if err != nil {
			return nil, 0, err
		}
		sortLinks(links)
		size := 0
		for i, l := range links {
			if l.name == "" || l.name == "." || strings.Contains(l.name, "/") || i > 0 && l.name == links[i-1].name {
				return nil, 0, fmt.Errorf("group has an impossible or repeated name %q", l.name)
			}
			size += int(unsafe.Sizeof(l)) + len(l.name) + len(l.target)
		}
		return links, size, nil
	})
}

func sortLinks(links []link) {
	slices.SortFunc(links, func(a, b link) int { return strings.Compare(a.name, b.name) })
}

// everyMember is the value of enough that asks for all links or attributes.
const everyMember = math.MaxInt

// readLinks returns the links of the group at address, unsorted. It may stop once it has enough.
func (f *file) readLinks(address int64, enough int) ([]link, error) {
	h, err := f.readHeader(address)
	if err != nil {
		return nil, err
	}
	if m, ok := h.find(symbolTableMessage); ok {
		return f.readSymbolTable(f.open("symbol table", m), enough)
	}
	messages, err := f.members(h, linkMessage, linkInfoMessage, enough)
	if err != nil {
		return nil, err
	}
	links := make([]link, len(messages))
	for i, m := range messages {
		c := f.open("link", m)
		links[i] = parseLink(c)
		if c.err != nil {
			return nil, c.err
		}
	}
	return links, nil
}

func parseLink(c *cursor) link {
	const (
		hasOrder   = 1 << 2
		hasKind    = 1 << 3
		hasCharset = 1 << 4
	)
	var l link
	c.version(1, 1)
	flags := c.byte()
	if flags&hasKind != 0 {
		l.kind = linkKind(c.byte())
	}
	if flags&hasOrder != 0 {
		c.skip(8)
	}
	if flags&hasCharset != 0 {
		c.skip(1)
	}
	l.name = string(c.bytes(int(c.count(1 << (flags & 3)))))
	switch l.kind {
	case hardLink:
		l.address = c.address()
	case softLink:
		l.target = string(c.bytes(c.uint16()))
	case externalLink:
		c.skip(3) // a length and a version
		l.target = c.name(1)
	}
	return l
}

// denseStorage is where an object keeps links or attributes that are too many
// for its header.
type denseStorage struct{ heap, nameIndex int64 }

func (f *file) denseStorage(h header, info messageType) (denseStorage, error) {
	m, ok := h.find(info)
	if !ok {
		return denseStorage{undefined, undefined}, nil
	}
	const tracksOrder = 1 << 0
	orderSize := 8
	if info == attributeInfoMessage {
		orderSize = 2
	}
	c := f.open("link or attribute info", m)
	c.version(0, 0)
	if c.byte()&tracksOrder != 0 {
		c.skip(orderSize)
	}
	dense := denseStorage{heap: c.address(), nameIndex: c.address()}
	return dense, c.err
}

var errEnough = errors.New("enough")

// members returns an object's link or attribute messages, from its header or
// from its dense storage. It may stop once it has enough.
func (f *file) members(h header, kind, info messageType, enough int) ([]message, error) {
	dense, err := f.denseStorage(h, info)
	if err != nil {
		return nil, err
	}
	if dense.heap == undefined {
		return slices.DeleteFunc(slices.Clone(h), func(m message) bool { return m.kind != kind }), nil
	}
	heap, err := f.openFractalHeap(dense.heap)
	if err != nil {
		return nil, err
	}
	index, err := f.openBTree2(dense.nameIndex)
	if err != nil {
		return nil, err
	}
	var messages []message
	w := f.newWalk()
	err = index.each(func(record *cursor) error {
		data, err := heap.member(kind, record)
		if err != nil {
			return err
		}
		messages = append(messages, message{kind: kind, data: data})
		if len(messages) == enough {
			return errEnough
		}
		return w.spend(int64(len(data)))
	})
	if errors.Is(err, errEnough) {
		return messages, nil
	}
	return messages, err
}

// member returns the link or attribute that a record of a name index stands for.
func (h *fractalHeap) member(kind messageType, record *cursor) ([]byte, error) {
	if kind == linkMessage {
		record.skip(4) // the hash of its name
		return h.object(record.bytes(record.left()))
	}
	id := record.bytes(8)
	if record.byte()&isShared != 0 {
		return h.file.heapedMessage(kind, id)
	}
	return h.object(id)
}
