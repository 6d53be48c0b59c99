package simd

// instructionSets switches to each set of kernels that the processor can run.
func instructionSets(yield func(name string) bool) {
	if hasAVX512 && !yield("AVX-512") {
		return
	}
	defer func(had bool) { hasAVX512 = had }(hasAVX512)
	hasAVX512 = false
	yield("AVX2")
}
