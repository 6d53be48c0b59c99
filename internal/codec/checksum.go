package codec

import (
	"encoding/binary"
	"math/bits"
)

// Lookup3 is Bob Jenkins's hash of that name, which guards HDF5's metadata.
func Lookup3(data []byte, seed uint32) uint32 {
	seed += 0xdeadbeef + uint32(len(data))
	s := [3]uint32{seed, seed, seed}
	if len(data) == 0 {
		return seed
	}
	for {
		var words [12]byte
		data = data[copy(words[:], data):]
		for i := range s {
			s[i] += binary.LittleEndian.Uint32(words[4*i:])
		}
		if len(data) == 0 {
			break
		}
		for _, turns := range [...][3]int{{4, 6, 8}, {16, 19, 4}} {
			s[0], s[2] = (s[0]-s[2])^bits.RotateLeft32(s[2], turns[0]), s[2]+s[1]
			s[1], s[0] = (s[1]-s[0])^bits.RotateLeft32(s[0], turns[1]), s[0]+s[2]
			s[2], s[1] = (s[2]-s[1])^bits.RotateLeft32(s[1], turns[2]), s[1]+s[0]
		}
	}
	for i, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
		to, from := (i+2)%3, (i+1)%3
		s[to] = (s[to] ^ s[from]) - bits.RotateLeft32(s[from], turn)
	}
	return s[2]
}

// Fletcher32 is that checksum in the form of HDF5 and numcodecs: it is over
// big-endian words, and in ones' complement, so only zeros sum to 0.
func Fletcher32(data []byte) uint32 {
	const (
		modulus = 0xffff
		run     = 1 << 20 // the most bytes between reductions, so that the sums cannot overflow
	)
	reduce := func(sum uint64) uint64 {
		if sum == 0 {
			return 0
		}
		return (sum-1)%modulus + 1
	}
	var low, high uint64
	for len(data) > 0 {
		part := data[:min(run, len(data))]
		data = data[len(part):]
		for ; len(part) > 1; part = part[2:] {
			low += uint64(binary.BigEndian.Uint16(part))
			high += low
		}
		if len(part) == 1 {
			low += uint64(part[0]) << 8
			high += low
		}
		low, high = reduce(low), reduce(high)
	}
	return uint32(high<<16 | low)
}
