package simd

// Shuffle is the inverse of [Unshuffle]: it puts the first byte of every element
// into dst, then the second, and so on.
func Shuffle(dst, src []byte, elementSize int) {
	count := len(src) / elementSize
	shuffleFrom(dst, src, elementSize, shuffleVector(dst[:len(src)], src, elementSize))
	copy(dst[count*elementSize:], src[count*elementSize:])
}

func shuffleFrom(dst, src []byte, elementSize, first int) {
	count := len(src) / elementSize
	for b := range elementSize {
		plane := dst[b*count+first : (b+1)*count]
		for i := range plane {
			plane[i] = src[(first+i)*elementSize+b]
		}
	}
}

// BitShuffle is the inverse of [BitUnshuffle]. The length of src must be a
// multiple of 8*elementSize.
func BitShuffle(dst, src []byte, elementSize int) {
	bitShuffleFrom(dst, src, elementSize, bitShuffleVector(dst[:len(src)], src, elementSize))
}

// bitShuffleFrom starts at byte first of each bit plane.
func bitShuffleFrom(dst, src []byte, elementSize, first int) {
	plane := len(src) / elementSize / 8
	for b := range elementSize {
		planes := dst[8*b*plane:]
		for i := first; i < plane; i++ {
			var square uint64
			for k := range 8 {
				square |= uint64(src[(8*i+k)*elementSize+b]) << (8 * k)
			}
			square = transposeBits(square)
			for bit := range 8 {
				planes[bit*plane+i] = byte(square >> (8 * bit))
			}
		}
	}
}
