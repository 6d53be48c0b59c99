package codec

import "errors"

var errBloscLZ = errors.New("blosclz data: a run reaches outside the input or the output")

// A BloscLZ token is a byte with a length in its top three bits, where 0 marks
// literals, and a count or the top of a distance in the other five.
const (
	tokenLowBits = 1<<5 - 1
	longMatch    = 7    // more length follows
	farDistance  = 8191 // sixteen more bits of distance follow
)

// BloscLZ decodes one block of Blosc's own compressor.
func BloscLZ(dst, src []byte) (int, error) {
	out := 0
	for in := 0; in < len(src); {
		// The first token is always literals, and its top bits are a version.
		if token := int(src[in]); token <= tokenLowBits || in == 0 {
			n := token&tokenLowBits + 1
			in++
			if n > len(src)-in || n > len(dst)-out {
				return 0, errBloscLZ
			}
			copy(dst[out:], src[in:in+n])
			in, out = in+n, out+n
			continue
		}
		length, distance, size := parseMatch(src[in:])
		if size == 0 || distance > out || length > len(dst)-out {
			return 0, errBloscLZ
		}
		in += size
		// A match may overlap itself, and then each copy doubles the pattern.
		for from, end := out-distance, out+length; out < end; {
			out += copy(dst[out:end], dst[from:out])
		}
	}
	return out, nil
}

// parseMatch reads the match at the start of src. Its size is 0 if it is cut off.
func parseMatch(src []byte) (length, distance, size int) {
	length, size = int(src[0]>>5), 1
	for more := length == longMatch; more && size < len(src); size++ {
		length += int(src[size])
		more = src[size] == 255
	}
	if size == len(src) {
		return 0, 0, 0
	}
	distance = int(src[0]&tokenLowBits)<<8 | int(src[size])
	size++
	if distance == farDistance {
		if size+2 > len(src) {
			return 0, 0, 0
		}
		distance += int(src[size])<<8 | int(src[size+1])
		size += 2
	}
	return length + 2, distance + 1, size
}
