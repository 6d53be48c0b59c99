package grid

import (
	"github.com/shardfs/shardfs/internal/base/array"
)

// A piece is a box of elements in one chunk, and its place in the output: a
// run of bytes, repeated by nested loops. All distances are in bytes.
type piece struct {
	chunk    int64
	src, dst int64
	run      int64
	loops    []loop // innermost first
}

type loop struct {
	count    int64
	src, dst int64 // the strides
	extent   int64 // in the chunk, from the first byte of the loop to its last
}

// end returns the offset in the chunk just past the piece.
func (p piece) end() int64 {
	if len(p.loops) == 0 {
		return p.src + p.run
	}
	return p.src + p.loops[len(p.loops)-1].extent
}

// outer returns the outermost loop.
func (p piece) outer() loop { return p.loops[len(p.loops)-1] }

// iteration returns the part of p that the i-th iteration of the outermost loop covers.
func (p piece) iteration(i int64) piece {
	l := p.outer()
	p.src, p.dst, p.loops = p.src+i*l.src, p.dst+i*l.dst, p.loops[:len(p.loops)-1]
	return p
}

// iterationsBefore returns how many iterations of the outermost loop end at or before offset.
func (p piece) iterationsBefore(offset int64) int64 {
	past := offset - p.iteration(0).end()
	if past < 0 {
		return 0
	}
	return min(past/p.outer().src+1, p.outer().count)
}

// next returns the piece's first byte from offset on, which must be before its end.
func (p piece) next(offset int64) int64 {
	for len(p.loops) > 0 && p.src < offset {
		p = p.iteration(p.iterationsBefore(offset))
	}
	return max(p.src, offset)
}

// copyFrom copies the part of the piece that data holds, where data is the
// chunk's bytes from offset on.
func (p piece) copyFrom(dst, data []byte, offset int64) {
	end := offset + int64(len(data))
	if len(p.loops) == 0 {
		if from, to := max(p.src, offset), min(p.end(), end); from < to {
			copy(dst[p.dst+from-p.src:], data[from-offset:to-offset])
		}
		return
	}
	l := p.outer()
	for i := p.iterationsBefore(offset); i < l.count && p.src+i*l.src < end; {
		iteration := p.iteration(i)
		if len(iteration.loops) > 0 || iteration.src < offset || iteration.end() > end {
			iteration.copyFrom(dst, data, offset)
			i++
			continue
		}
		whole := p.iterationsBefore(end) - i
		array.CopyStrided(dst[iteration.dst:], data[iteration.src-offset:], int(whole), int(p.run), int(l.dst), int(l.src))
		i += whole
	}
}

// fill sets every element of the piece to element, or to zeros if that is nil.
func (p piece) fill(dst, element []byte) {
	if len(p.loops) == 0 {
		repeat(dst[p.dst:p.dst+p.run], element)
		return
	}
	l := p.outer()
	if len(p.loops) > 1 {
		for i := range l.count {
			p.iteration(i).fill(dst, element)
		}
		return
	}
	p.iteration(0).fill(dst, element)
	array.CopyStrided(dst[p.dst+l.dst:], dst[p.dst:], int(l.count-1), int(p.run), int(l.dst), 0)
}

func repeat(dst, element []byte) {
	if element == nil {
		clear(dst)
		return
	}
	for n := copy(dst, element); n < len(dst); {
		n += copy(dst[n:], dst[:n])
	}
}
