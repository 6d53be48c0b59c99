//go:build !amd64

package simd

import "unsafe"

func shuffleVector(_, _ []byte, _ int) int                               { return 0 }
func bitShuffleVector(_, _ []byte, _ int) int                            { return 0 }
func unshuffleVector(_, _ []byte, _ int) int                             { return 0 }
func bitUnshuffleVector(_, _ []byte, _ int) int                          { return 0 }
func scaleVector([]float64, []int32, float64) int                        { return 0 }
func scaleTransposedVector([]float64, int, *[Lanes][]int32, float64) int { return 0 }
func widenVector([]float32, []uint16) int                                { return 0 }
func widenFiniteVector([]float32, []uint16) int                          { return 0 }
func prefetch(unsafe.Pointer, int)                                       {}
func normaliseVector(_, _, _ []float32, _ float32) int                   { return 0 }
