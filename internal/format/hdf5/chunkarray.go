package hdf5

import "errors"

// An entryArray is what fixed and extensible arrays share: data blocks of
// entries, of which large ones are cut into pages with their own checksums.
type entryArray struct {
	blockCache
	entries     entryFormat
	pageEntries int64
}

const maxPageBits = 30

// pagedEntry returns entry i of a block of count entries whose pages start at
// address. written has a bit for each page, from bit firstBit on.
func (a *entryArray) pagedEntry(address, count, i int64, written []byte, firstBit int64) (storedChunk, error) {
	page, entrySize := i/a.pageEntries, int64(a.entries.size)
	if bit := firstBit + page; written[bit/8]&(0x80>>(bit%8)) == 0 {
		return unwritten, nil
	}
	address += page * (a.pageEntries*entrySize + checksumSize)
	size := min(a.pageEntries, count-page*a.pageEntries) * entrySize
	return a.entries.parse(a.get("chunk index page", address, func() ([]byte, error) {
		c := a.file.at("chunk index page", address, size+checksumSize)
		c.skip(int(size))
		c.checksum()
		return c.data, c.err
	}), i%a.pageEntries)
}

// A fixedArray indexes the chunks of a dataset without unlimited axes, in one
// data block.
type fixedArray struct {
	entryArray
	count, address int64
}

func (f *file) openFixedArray(l *layout) (func(int64) (storedChunk, error), error) {
	c := f.at("fixed array", l.address, int64(12+f.lengthSize+f.addressSize))
	c.signature("FAHD")
	c.version(0, 0)
	c.skip(1)
	entries, err := f.entryFormat(c.byte(), l)
	pageBits := c.byte()
	a := &fixedArray{entryArray{f.newBlockCache(), entries, 1 << pageBits}, c.length(), c.address()}
	c.checksum()
	c.require(pageBits <= maxPageBits && a.count <= f.size(), "has an absurd size")
	c.fail(err)
	return a.entry, c.err
}

func (a *fixedArray) entry(i int64) (storedChunk, error) {
	if i >= a.count {
		return unwritten, errors.New("has more chunks than its fixed array")
	}
	if a.address == undefined {
		return unwritten, nil
	}
	paged, size := a.count > a.pageEntries, a.count*int64(a.entries.size)
	if paged {
		size = ceilDiv(a.count, 8*a.pageEntries)
	}
	prefix := int64(a.file.addressSize)
	c := a.block("fixed array block", "FADB", a.address, prefix+size)
	c.skip(int(prefix))
	if !paged || c.err != nil {
		return a.entries.parse(c, i)
	}
	written := c.bytes(int(size))
	if c.err != nil {
		return unwritten, c.err
	}
	return a.pagedEntry(a.address+blockOverhead+prefix+size, a.count, i, written, 0)
}

// An extensibleArray indexes the chunks of a dataset with one unlimited axis. Its first
// entries are in the index block. The rest are in tiers, each twice as large as the
// last: alternately its data blocks are twice as large, or twice as many. The index
// block points to the data blocks of the first tiers, and to a super block for each
// later tier.
type extensibleArray struct {
	entryArray
	address            int64 // of the index block
	inline             int64 // entries in the index block
	minBlock           int64 // entries in the first data block
	tiers, directTiers int
	prefix             int64 // bytes at the start of a super or data block: the header's address and an offset
}

func (f *file) openExtensibleArray(l *layout) (func(int64) (storedChunk, error), error) {
	c := f.at("extensible array", l.address, int64(16+6*f.lengthSize+f.addressSize))
	c.signature("EAHD")
	c.version(0, 0)
	c.skip(1)
	entries, err := f.entryFormat(c.byte(), l)
	countBits, inline, minBlock, minPointers, pageBits := c.byte(), c.count(1), c.count(1), c.count(1), c.byte()
	c.skip(6 * f.lengthSize) // statistics
	a := &extensibleArray{
		entryArray: entryArray{f.newBlockCache(), entries, 1 << pageBits},
		address:    c.address(), inline: inline, minBlock: minBlock,
		tiers: 1 + countBits - log2(minBlock), directTiers: 2 * log2(minPointers),
		prefix: int64(f.addressSize + ceilDiv(countBits, 8)),
	}
	c.checksum()
	c.require(powerOfTwo(minBlock) && powerOfTwo(minPointers) && countBits <= 64 && pageBits <= maxPageBits &&
		a.directTiers <= a.tiers, "has impossible parameters")
	c.fail(err)
	return a.entry, c.err
}

// blocksBefore returns the number of data blocks in all tiers before the given one.
func blocksBefore(tier int) int64 { return 1<<(tier/2) + 1<<((tier+1)/2) - 2 }

func (a *extensibleArray) entry(i int64) (storedChunk, error) {
	if a.address == undefined {
		return unwritten, nil
	}
	addressSize, inlineSize := int64(a.file.addressSize), a.inline*int64(a.entries.size)
	direct := blocksBefore(a.directTiers)
	c := a.block("extensible array index", "EAIB", a.address, inlineSize+(1+direct+int64(a.tiers-a.directTiers))*addressSize)
	c.skip(int(addressSize))
	if i < a.inline {
		return a.entries.parse(c, i)
	}
	i -= a.inline
	tier := log2(i/a.minBlock + 1)
	i -= a.minBlock * (1<<tier - 1)
	count := a.minBlock << ((tier + 1) / 2) // entries in each data block
	pointer := direct + int64(tier-a.directTiers)
	if tier < a.directTiers {
		pointer = blocksBefore(tier) + i/count
	}
	c.skip(int(inlineSize + pointer*addressSize))
	switch address := c.address(); {
	case c.err != nil || address == undefined:
		return unwritten, c.err
	case tier < a.directTiers:
		return a.blockEntry(address, count, i%count)
	default:
		return a.tierEntry(address, 1<<(tier/2), count, i)
	}
}

// tierEntry returns entry i under a super block that has blocks of count entries.
func (a *extensibleArray) tierEntry(address, blocks, count, i int64) (storedChunk, error) {
	var pages int64 // pages in each block, or 0 if blocks are not paged
	if count > a.pageEntries {
		pages = count / a.pageEntries
	}
	addressSize, bitmapSize := int64(a.file.addressSize), blocks*ceilDiv(pages, 8)
	c := a.block("extensible array super block", "EASB", address, a.prefix+bitmapSize+blocks*addressSize)
	c.skip(int(a.prefix))
	written := c.bytes(int(bitmapSize))
	c.skip(int(i / count * addressSize))
	switch address := c.address(); {
	case c.err != nil || address == undefined:
		return unwritten, c.err
	case pages == 0:
		return a.blockEntry(address, count, i%count)
	default:
		return a.pagedEntry(address+blockOverhead+a.prefix, count, i%count, written, i/count*pages)
	}
}

func (a *extensibleArray) blockEntry(address, count, i int64) (storedChunk, error) {
	c := a.block("extensible array block", "EADB", address, a.prefix+count*int64(a.entries.size))
	c.skip(int(a.prefix))
	return a.entries.parse(c, i)
}
