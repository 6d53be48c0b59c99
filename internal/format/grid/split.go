package grid

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// split cuts a flat range of elements into pieces. dst is the range's offset in the
// output. It stops when yield returns false.
//
// The range is first cut into boxes, at most two for each axis, so that the pieces stay
// large however narrow the chunks are.
func (g *Grid) split(first, count, dst int64, yield func(piece) bool) {
	s := splitter{Grid: g, yield: yield}
	for count > 0 {
		size := s.setBox(first, count)
		if !s.cut(0, piece{dst: dst}) {
			return
		}
		first, count, dst = first+size, count-size, dst+size*int64(g.ElementSize)
	}
}

type splitter struct {
	*Grid
	yield    func(piece) bool
	from, to [array.MaxAxes]int64 // the box
	counts   [array.MaxAxes]int64 // its extent within the current chunk
	loops    []loop               // room for the loops of many pieces
}

// setBox chooses the largest box that starts the range, and returns its size.
func (s *splitter) setBox(first, count int64) (size int64) {
	for i, a := range s.axes {
		s.from[i] = first / a.stride % a.length
		n := int64(1)
		switch {
		case size > 0:
			n = a.length
		case first%a.stride == 0 && count >= a.stride:
			n = min(count/a.stride, a.length-s.from[i])
			size = n * a.stride
		}
		s.to[i] = s.from[i] + n
	}
	return size
}

// cut divides the box at the chunk edges along axis i and those after it.
func (s *splitter) cut(i int, p piece) bool {
	if i == len(s.axes) {
		return s.yield(s.withLoops(p))
	}
	a := s.axes[i]
	chunk, within := s.from[i]/a.chunkLength, s.from[i]%a.chunkLength
	for at := s.from[i]; at < s.to[i]; at, chunk, within = at+s.counts[i], chunk+1, 0 {
		s.counts[i] = min(a.chunkLength-within, s.to[i]-at)
		part := piece{
			chunk: p.chunk + chunk*a.gridStride,
			src:   p.src + within*a.chunkStride,
			dst:   p.dst + (at-s.from[i])*a.stride*int64(s.ElementSize),
		}
		if !s.cut(i+1, part) {
			return false
		}
	}
	return true
}

// withLoops completes a piece, merging axes that are contiguous on both sides.
func (s *splitter) withLoops(p piece) piece {
	p.run, p.loops = int64(s.ElementSize), s.loops
	extent := p.run
	for i, a := range slices.Backward(s.axes) {
		l := loop{count: s.counts[i], src: a.chunkStride, dst: a.stride * int64(s.ElementSize)}
		extent += (l.count - 1) * l.src
		l.extent = extent
		switch last := len(p.loops) - 1; {
		case l.count == 1:
		case last < 0 && l.src == p.run && l.dst == p.run:
			p.run *= l.count
		case last >= 0 && l.src == p.loops[last].count*p.loops[last].src && l.dst == p.loops[last].count*p.loops[last].dst:
			p.loops[last].count *= l.count
			p.loops[last].extent = extent
		default:
			if cap(p.loops) == 0 {
				p.loops = make([]loop, 0, 2*array.MaxAxes)
			}
			p.loops = append(p.loops, l)
		}
	}
	s.loops = p.loops[len(p.loops):]
	return p
}
