//go:build amd64 || arm64

package simd

import "unsafe"

// Each function here processes as many elements as fill whole vectors, and returns their
// number. The portable code does the rest. The assembly checks no bounds, so its callers
// must.

func unshuffleVector(dst, src []byte, elementSize int) int {
	count := len(src) / elementSize
	done := count &^ 31
	if !hasVectors || done == 0 || !canInterleave(elementSize) {
		return 0
	}
	interleave(dst, src, count, done, elementSize)
	return done
}

func canInterleave(elementSize int) bool {
	return elementSize == 1 || elementSize == 2 || elementSize == 4 || elementSize == 8
}

// interleave merges count bytes, a multiple of 32, from each of elementSize
// planes that start stride bytes apart.
func interleave(dst, planes []byte, stride, count, elementSize int) {
	switch elementSize {
	case 1:
		copy(dst, planes[:count])
	case 2:
		interleave2(&dst[0], &planes[0], stride, count)
	case 4:
		interleave4(&dst[0], &planes[0], stride, count)
	case 8:
		interleave8(&dst[0], &planes[0], stride, count)
	}
}

// bitUnshuffleVector goes tile by tile, so that the byte planes between its
// two steps stay in the first-level cache. The first step, gatherBits, turns a
// multiple of 32 bytes from each of 8 bit planes into one byte plane.
func bitUnshuffleVector(dst, src []byte, elementSize int) int {
	plane := len(src) / elementSize / 8
	done := plane &^ 31
	if !hasVectors || done == 0 || !canInterleave(elementSize) {
		return 0
	}
	const tile = 256 // bytes of a bit plane
	var bytePlanes [8 * 8 * tile]byte
	for at := 0; at < done; at += tile {
		width := min(tile, done-at)
		for b := range elementSize {
			gatherBits(&bytePlanes[b*8*tile], &src[8*b*plane+at], plane, width)
		}
		interleave(dst[8*at*elementSize:], bytePlanes[:], 8*tile, 8*width, elementSize)
	}
	return done
}

func scaleVector[F Float](dst []F, src []int32, factor float64) int {
	done := len(src) &^ 7
	if !hasVectors || done == 0 {
		return 0
	}
	switch to := any(&dst[0]).(type) {
	case *float64:
		scale8(to, &src[0], done, factor)
	case *float32:
		scaleRounded8(to, &src[0], done, factor)
	}
	return done
}

// panel is how many rows are mirrored together. What they read and write stays
// in the first-level cache from one tile to the next.
const panel = 64

// mirrorVector mirrors all of t, or reports false and does nothing. If a side of t is not a
// multiple of Tile, the last tiles overlap the ones before them.
func mirrorVector[F Float](dst []F, stride int, t Triangle, factor float64) bool {
	if !hasVectors || t.Rows < Tile || t.Columns < Tile || stride < t.Rows || t.Step < t.Rows {
		return false
	}
	_, _ = dst[(t.Columns-1)*stride+t.Rows-1], t.Values[t.offset(t.Rows-1)+t.Columns-1]
	for done := 0; done < t.Rows; {
		row := min(done, t.Rows-Tile)
		rows := min(panel, t.Rows-row) &^ (Tile - 1)
		to, from := dst[row:], t.Values[t.offset(row):]
		for j := 0; j < t.Columns; j += Tile {
			column := min(j, t.Columns-Tile)
			switch corner := any(&to[column*stride]).(type) {
			case *float64:
				mirror8(corner, stride, &from[column], t.Step-row, rows, factor)
			case *float32:
				mirrorRounded8(corner, stride, &from[column], t.Step-row, rows, factor)
			}
		}
		done = row + rows
	}
	return true
}

func widenVector(dst []float32, src []uint16) int {
	done := len(src) &^ 7
	if !hasVectors || done == 0 {
		return 0
	}
	widen8(&dst[0], &src[0], done)
	return done
}

func widenFiniteVector(dst []float32, src []uint16) int {
	done := len(src) &^ 7
	if !hasVectors || done == 0 {
		return 0
	}
	widenFinite8(&dst[0], &src[0], done, MaxFloat16)
	return done
}

func normaliseVector(values, mean, divisor []float32, factor float32) int {
	done := len(values) &^ 7
	if !hasVectors || done == 0 {
		return 0
	}
	normalise8(&values[0], &mean[0], &divisor[0], done, factor)
	return done
}

//go:noescape
func normalise8(values, mean, divisor *float32, count int, factor float32)

//go:noescape
func interleave2(dst, planes *byte, stride, count int)

//go:noescape
func interleave8(dst, planes *byte, stride, count int)

//go:noescape
func scale8(dst *float64, src *int32, count int, factor float64)

//go:noescape
func scaleRounded8(dst *float32, src *int32, count int, factor float64)

// mirror8 mirrors 8 columns of rows rows, a multiple of 8.
//
//go:noescape
func mirror8(dst *float64, stride int, src *int32, step, rows int, factor float64)

//go:noescape
func mirrorRounded8(dst *float32, stride int, src *int32, step, rows int, factor float64)

//go:noescape
func widen8(dst *float32, src *uint16, count int)

//go:noescape
func widenFinite8(dst *float32, src *uint16, count int, limit float32)

//go:noescape
func prefetch(address unsafe.Pointer)
