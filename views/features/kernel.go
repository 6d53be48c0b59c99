package features

// normalise sets values[i] to (values[i] - mean[i]) / divisor[i] * factor. A
// reciprocal would be faster, but would round differently.
func normalise(values, mean, divisor []float32, factor float32) {
	done := normaliseVector(values, mean[:len(values)], divisor[:len(values)], factor)
	normalisePortable(values[done:], mean[done:], divisor[done:], factor)
}

func normalisePortable(values, mean, divisor []float32, factor float32) {
	mean, divisor = mean[:len(values)], divisor[:len(values)]
	for i, value := range values {
		values[i] = (value - mean[i]) / divisor[i] * factor
	}
}
