package simd

// Every arm64 processor has NEON.
const hasVectors = true

//go:noescape
func interleave4(dst, planes *byte, stride, count int)

//go:noescape
func gatherBits(dst, planes *byte, stride, count int)
