package array

import (
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// A Rounder is a float64 array that can produce float32 elements directly, which is faster
// than reading and converting them.
type Rounder interface {
	// Rounded returns the array in which each element is the nearest f4.
	Rounded() npy.Array
}

// Rounded returns an array of real numbers as float32. Unless a is a [Rounder], it converts
// the elements in scratch buffers from c.
func Rounded(c *cache.Cache, a npy.Array) npy.Array {
	if r, ok := a.(Rounder); ok {
		return r.Rounded()
	}
	return New(Float32, a.Shape(), func(dst []byte, first int64) error { return ReadAs(c, a, As[float32](dst), first) })
}

// WithRounded returns a as a [Rounder].
func WithRounded(a npy.Array, rounded func() npy.Array) npy.Array { return rounder{a, rounded} }

type rounder struct {
	npy.Array
	rounded func() npy.Array
}

func (r rounder) Rounded() npy.Array { return r.rounded() }

// FitsFloat32 reports whether a float32 can hold value exactly.
func FitsFloat32(value float64) bool { return float64(float32(value)) == value }
