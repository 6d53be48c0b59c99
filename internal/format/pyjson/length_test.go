package pyjson

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFloatLength(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		scale, places := math.Pow10(rng.IntN(20)-7), math.Pow10(rng.IntN(18))
		x := rng.NormFloat64() * scale
		for _, f := range []float64{x, math.Round(x*places) / places, float64(float32(x)), scale, math.Ldexp(1, rng.IntN(80)-30), math.Float64frombits(rng.Uint64())} {
			for _, f := range []float64{f, math.Nextafter(f, 0), math.Nextafter(f, math.Inf(1))} {
				if text := AppendFloat(nil, f); FloatLength(f) != len(text) {
					t.Fatalf("%s: got %d", text, FloatLength(f))
				}
			}
		}
	}
}
