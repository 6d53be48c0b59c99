package simd

func gatherVector(dst, row []uint64, from []int32, signs []int8, flip uint64) int {
	done := len(dst) &^ 3
	if !hasVectors || done == 0 {
		return 0
	}
	gather4(&dst[0], &row[0], &from[0], &signs[0], done, flip)
	return done
}

//go:noescape
func gather4(dst, row *uint64, from *int32, signs *int8, count int, flip uint64)
