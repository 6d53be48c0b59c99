package hdf5

import "errors"

// lzfRatio is the ratio of the longest copy: 264 bytes from 3.
const lzfRatio = 88

var errLZF = errors.New("lzf data is damaged")

// decodeLZF decodes the format of LibLZF, which h5py bundles. A control byte
// below 32 starts a run of literals, and any other a copy of earlier output.
func decodeLZF(dst, src []byte) (int, error) {
	const maxLiterals, longCopy = 32, 7
	in, out := 0, 0
	for in+1 < len(src) {
		control := int(src[in])
		in++
		if control < maxLiterals {
			n := control + 1
			switch {
			case in+maxLiterals <= len(src) && out+maxLiterals <= len(dst):
				// A fixed-size move is inlined. The extra bytes that it writes are
				// overwritten later.
				literals := [maxLiterals]byte(src[in:])
				*(*[maxLiterals]byte)(dst[out:]) = literals
			case in+n <= len(src) && out+n <= len(dst):
				copy(dst[out:], src[in:in+n])
			default:
				return 0, errLZF
			}
			in, out = in+n, out+n
			continue
		}
		n := control>>5 + 2
		if control>>5 == longCopy {
			n += int(src[in])
			in++
			if in == len(src) {
				return 0, errLZF
			}
		}
		from, end := out-(control&0x1f<<8|int(src[in]))-1, out+n
		in++
		if from < 0 || end > len(dst) {
			return 0, errLZF
		}
		if n <= 8 && from+8 <= out && out+8 <= len(dst) {
			*(*[8]byte)(dst[out:]), out = [8]byte(dst[from:]), end
		}
		for out < end { // the copy may overlap its own output
			out += copy(dst[out:end], dst[from:out])
		}
	}
	if in != len(src) {
		return 0, errLZF
	}
	return out, nil
}
