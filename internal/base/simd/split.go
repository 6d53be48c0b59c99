//go:build amd64 || arm64

package simd

func shuffleVector(dst, src []byte, elementSize int) int {
	count := len(src) / elementSize
	done := count &^ 7
	if !hasVectors || done == 0 || !canSplit(elementSize) {
		return 0
	}
	split(dst, src, count, done, elementSize)
	return done
}

// canSplit reports whether split supports an element size. It supports the sizes of the
// large arrays of calculations.
func canSplit(elementSize int) bool { return elementSize == 4 || elementSize == 8 }

// split distributes the bytes of count elements, a multiple of 8, over elementSize planes
// that start stride bytes apart. Plane b gets byte b of each element.
func split(planes, src []byte, stride, count, elementSize int) {
	if elementSize == 4 {
		split4(&planes[0], &src[0], stride, count)
	} else {
		split8(&planes[0], &src[0], stride, count)
	}
}

// bitShuffleVector goes tile by tile, as bitUnshuffleVector does.
func bitShuffleVector(dst, src []byte, elementSize int) int {
	plane := len(src) / elementSize / 8
	done := plane &^ 3
	if !hasVectors || done == 0 || !canSplit(elementSize) {
		return 0
	}
	const tile = 256 // bytes of a bit plane
	var bytePlanes [8 * 8 * tile]byte
	for at := 0; at < done; at += tile {
		width := min(tile, done-at)
		split(bytePlanes[:], src[8*at*elementSize:], 8*tile, 8*width, elementSize)
		for b := range elementSize {
			scatterBits(&dst[8*b*plane+at], &bytePlanes[b*8*tile], plane, 8*width)
		}
	}
	return done
}

//go:noescape
func split4(planes, src *byte, stride, count int)

//go:noescape
func split8(planes, src *byte, stride, count int)

// scatterBits distributes the bits of count bytes, a multiple of 32, over 8 bit planes.
//
//go:noescape
func scatterBits(planes, src *byte, stride, count int)
