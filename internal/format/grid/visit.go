package grid

// scratchSpan is the size of the pieces that Visit has to copy.
const scratchSpan = 1 << 20

// Visit calls visit with consecutive pieces of a flat range. A piece has whole elements,
// is valid only during the call, and must not be changed. For a compressed
// one-dimensional array the pieces are normally the cached blocks, without a copy.
func (g *Grid) Visit(first, count int64, visit func(first int64, data []byte)) error {
	for end := first + count; first < end; {
		n, err := g.visitFirst(first, end-first, visit)
		if err != nil {
			return err
		}
		first += n
	}
	return nil
}

// visitFirst visits the first piece of a range, and returns its number of elements.
func (g *Grid) visitFirst(first, count int64, visit func(first int64, data []byte)) (int64, error) {
	size, chunkLength := int64(g.ElementSize), g.axes[0].chunkLength
	if len(g.axes) > 1 {
		return g.visitFirstCopied(first, count, visit)
	}
	c, err := g.chunk(first / chunkLength)
	if err != nil {
		return 0, err
	}
	count = min(count, chunkLength-first%chunkLength)
	if c.Decode == nil || c.BlockSize%size != 0 {
		return g.visitFirstCopied(first, count, visit)
	}
	offset := first % chunkLength * size
	block, err := g.block(c, offset-offset%c.BlockSize)
	if err != nil {
		return 0, err
	}
	defer block.Release()
	data := block.Bytes()[offset%c.BlockSize:]
	count = min(count, int64(len(data))/size)
	visit(first, data[:count*size])
	return count, nil
}

func (g *Grid) visitFirstCopied(first, count int64, visit func(first int64, data []byte)) (int64, error) {
	count = min(count, int64(max(scratchSpan/g.ElementSize, 1)))
	scratch, err := g.cache.Scratch(int(count) * g.ElementSize)
	if err != nil {
		return 0, err
	}
	defer scratch.Release()
	if err := g.Read(scratch.Bytes(), first); err != nil {
		return 0, err
	}
	visit(first, scratch.Bytes())
	return count, nil
}
