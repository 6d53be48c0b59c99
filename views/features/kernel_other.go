//go:build !amd64

package features

func normaliseVector(_, _, _ []float32, _ float32) int { return 0 }
