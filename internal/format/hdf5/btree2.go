package hdf5

import "sort"

// A bTree2 is a version 2 B-tree: sorted records of one size, in inner nodes
// as well as in leaves.
type bTree2 struct {
	blockCache
	recordSize int
	root       nodePointer
	// A pointer to a child has the number of records in the child, in countSize
	// bytes, and the number in its whole subtree, in totalSizes[its depth] bytes.
	countSize  int
	totalSizes []int
}

type nodePointer struct {
	address        int64
	records, depth int
}

func (f *file) openBTree2(address int64) (*bTree2, error) {
	c := f.at("B-tree header", address, int64(22+f.addressSize+f.lengthSize))
	c.signature("BTHD")
	c.version(0, 0)
	c.skip(1) // the type, which the user of the tree knows
	t := &bTree2{blockCache: f.newBlockCache()}
	room := c.count(4) - blockOverhead
	t.recordSize, t.root.depth = c.uint16(), c.uint16()
	c.skip(2) // the thresholds for splitting and merging nodes
	t.root.address, t.root.records = c.address(), c.uint16()
	c.skip(f.lengthSize)
	c.checksum()
	c.require(t.recordSize > 0 && room >= int64(t.recordSize), "has nodes without room")
	if c.err != nil {
		return nil, c.err
	}
	// Each count field is just wide enough for the most records that such a node or
	// subtree can hold.
	total := room / int64(t.recordSize)
	t.countSize, t.totalSizes = encodedSize(total), []int{0}
	for depth := 1; depth <= t.root.depth; depth++ {
		pointer := int64(t.pointerSize(depth))
		records := (room - pointer) / (int64(t.recordSize) + pointer)
		c.require(records > 0 && total < maxLength/(records+1), "is too deep")
		if c.err != nil {
			return nil, c.err
		}
		total = (records+1)*total + records
		t.totalSizes = append(t.totalSizes, encodedSize(total))
	}
	return t, nil
}

// pointerSize returns the size of a pointer to a child in a node at depth.
func (t *bTree2) pointerSize(depth int) int {
	return t.file.addressSize + t.countSize + t.totalSizes[depth-1]
}

type node2 struct {
	nodePointer
	tree             *bTree2
	stored, children []byte
}

func (t *bTree2) node(p nodePointer) (node2, error) {
	signature, stored, children := "BTLF", p.records*t.recordSize, 0
	if p.depth > 0 {
		signature, children = "BTIN", (p.records+1)*t.pointerSize(p.depth)
	}
	c := t.block("B-tree node", signature, p.address, int64(stored+children))
	n := node2{nodePointer: p, tree: t, stored: c.bytes(stored), children: c.bytes(children)}
	return n, c.err
}

func (n node2) record(i int) []byte { return n.stored[i*n.tree.recordSize:][:n.tree.recordSize] }

// child returns the child that holds the records between record i-1 and record i.
func (n node2) child(i int) nodePointer {
	c := n.tree.file.cursor("B-tree node", n.children[i*n.tree.pointerSize(n.depth):])
	address := int64(c.uint(n.tree.file.addressSize)) // checked when it is read
	return nodePointer{address: address, records: int(c.uint(n.tree.countSize)), depth: n.depth - 1}
}

// find returns the record for which compare is 0, or nil. compare is negative
// for the records before it.
func (t *bTree2) find(compare func(record []byte) int) ([]byte, error) {
	for p := t.root; t.root.address != undefined; {
		n, err := t.node(p)
		if err != nil {
			return nil, err
		}
		i := sort.Search(p.records, func(i int) bool { return compare(n.record(i)) >= 0 })
		if i < p.records && compare(n.record(i)) == 0 {
			return n.record(i), nil
		}
		if p.depth == 0 {
			break
		}
		p = n.child(i)
	}
	return nil, nil
}

// each calls visit for every record, in no particular order.
func (t *bTree2) each(visit func(record *cursor) error) error {
	if t.root.address == undefined {
		return nil
	}
	w := t.file.newWalk()
	for queue := []nodePointer{t.root}; len(queue) > 0; queue = queue[1:] {
		n, err := t.node(queue[0])
		if err == nil {
			err = w.visit(n.address, int64(len(n.stored)+len(n.children)))
		}
		for i := 0; err == nil && i < n.records; i++ {
			err = visit(t.file.cursor("B-tree record", n.record(i)))
		}
		if err != nil {
			return err
		}
		for i := 0; n.depth > 0 && i <= n.records; i++ {
			queue = append(queue, n.child(i))
		}
	}
	return nil
}

// A chunkTree2 indexes the chunks of a dataset with several unlimited axes. A
// record is a chunk's entry, then its position in the grid.
type chunkTree2 struct {
	*bTree2
	entries entryFormat
}

func (f *file) openChunkTree2(address int64, l *layout) (chunkIndex, error) {
	tree, err := f.openBTree2(address)
	if err != nil {
		return nil, err
	}
	entries, err := f.entryFormat(tree.recordSize-8*len(l.chunkShape), l)
	return &chunkTree2{tree, entries}, err
}

func (t *chunkTree2) find(position []int64) (storedChunk, error) {
	record, err := t.bTree2.find(func(record []byte) int { return comparePosition(record[t.entries.size:], position, nil) })
	if record == nil {
		return unwritten, err
	}
	return t.entries.parse(t.file.cursor("chunk record", record), 0)
}
