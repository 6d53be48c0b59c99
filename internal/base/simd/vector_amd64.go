package simd

import "golang.org/x/sys/cpu"

var (
	// hasVectors means AVX2, and so F16C, which came a generation earlier.
	hasVectors = cpu.X86.HasAVX2
	// Only the bit shuffle gains from AVX-512. The other loops wait for memory.
	hasAVX512 = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512GFNI
)

func interleave4(dst, planes *byte, stride, count int) {
	if hasAVX512 && count%64 == 0 {
		interleave4AVX512(dst, planes, stride, count)
	} else {
		interleave4AVX2(dst, planes, stride, count)
	}
}

func gatherBits(dst, planes *byte, stride, count int) {
	if hasAVX512 && count%64 == 0 {
		gatherBitsAVX512(dst, planes, stride, count)
	} else {
		gatherBitsAVX2(dst, planes, stride, count)
	}
}

//go:noescape
func interleave4AVX2(dst, planes *byte, stride, count int)

//go:noescape
func interleave4AVX512(dst, planes *byte, stride, count int)

//go:noescape
func gatherBitsAVX2(dst, planes *byte, stride, count int)

//go:noescape
func gatherBitsAVX512(dst, planes *byte, stride, count int)
