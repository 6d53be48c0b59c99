//go:build !amd64

package simd

func gatherVector(_, _ []uint64, _ []int32, _ []int8, _ uint64) int { return 0 }
