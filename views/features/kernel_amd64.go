package features

import "golang.org/x/sys/cpu"

// normaliseVector does as much as whole vectors allow, and returns how far it got.
func normaliseVector(values, mean, divisor []float32, factor float32) int {
	done := len(values) &^ 7
	if !cpu.X86.HasAVX2 || done == 0 {
		return 0
	}
	normalise8(&values[0], &mean[0], &divisor[0], done, factor)
	return done
}

//go:noescape
func normalise8(values, mean, divisor *float32, count int, factor float32)
