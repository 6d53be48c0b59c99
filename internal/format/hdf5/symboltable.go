package hdf5

// A symbolTable reads a group in the oldest format: a version 1 B-tree whose
// leaves point to nodes of entries, with the names in a local heap.
type symbolTable struct {
	file   *file
	names  []byte
	walk   *walk
	links  []link
	enough int // it may stop after this many links
}

func (f *file) readSymbolTable(c *cursor, enough int) ([]link, error) {
	tree, heapAddress := c.address(), c.address()
	heap := f.at("local heap", heapAddress, int64(8+2*f.lengthSize+f.addressSize))
	heap.signature("HEAP")
	heap.skip(4)
	size := heap.length()
	heap.skip(f.lengthSize) // the free list
	names := f.at("local heap data", heap.address(), size)
	c.fail(heap.err)
	c.fail(names.err)
	if c.err != nil {
		return nil, c.err
	}
	t := &symbolTable{file: f, names: names.data, walk: f.newWalk(), enough: enough}
	err := t.addTree(tree, anyLevel)
	return t.links, err
}

func (t *symbolTable) addTree(address int64, level int) error {
	data, err := t.file.readBTree1Node(address, groupNode, t.file.lengthSize)
	if err != nil {
		return err
	}
	if err := t.walk.visit(address, int64(len(data))); err != nil {
		return err
	}
	c := t.file.cursor("group B-tree", data)
	level, children := parseBTree1Prefix(c, level)
	for range children {
		c.skip(t.file.lengthSize) // the key
		switch child := c.address(); {
		case c.err != nil, len(t.links) >= t.enough:
		case level > 0:
			c.fail(t.addTree(child, level-1))
		default:
			c.fail(t.addEntries(child))
		}
	}
	return c.err
}

func (t *symbolTable) addEntries(address int64) error {
	const (
		prefixSize  = 8
		scratchSize = 16
		cachesPath  = 2
	)
	f := t.file
	prefix := f.at("symbol table node", address, prefixSize)
	prefix.signature("SNOD")
	prefix.skip(2)
	size := int64(prefix.uint16() * (f.lengthSize + f.addressSize + 8 + scratchSize))
	c := f.at("symbol table entries", address+prefixSize, size)
	c.fail(prefix.err)
	c.fail(t.walk.visit(address, size))
	for c.err == nil && c.left() > 0 {
		l := link{name: t.text(c, c.length()), address: c.address()}
		cached := c.uint32()
		c.skip(4)
		scratch := c.bytes(scratchSize)
		if cached == cachesPath && c.err == nil {
			l.kind, l.target = softLink, t.text(c, int64(littleEndian(scratch[:4])))
		}
		t.links = append(t.links, l)
	}
	return c.err
}

// text returns the string at an offset of the heap, or fails c.
func (t *symbolTable) text(c *cursor, offset int64) string {
	heap := t.file.cursor("local heap", t.names)
	heap.skip(int(offset))
	text := heap.name(1)
	c.fail(heap.err)
	c.fail(t.walk.spend(int64(len(text))))
	return text
}
