package zarr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

func init() { registry["transpose"] = addTranspose }

// addTranspose only notes the order, so that consecutive transpositions cost one
// pass, and so that the transposition of a chunk pack can be applied to its chunks.
func addTranspose(b *builder, config fields) error {
	order := inOrder(len(b.shape))
	switch config["order"] {
	case "C":
	case "F":
		slices.Reverse(order)
	default:
		if err := config.required("order", &order); err != nil {
			return err
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), inOrder(len(b.shape))) {
		return fmt.Errorf("%v is no order of %d axes", order, len(b.shape))
	}
	if b.serialised {
		return errors.New("comes after the elements are turned into bytes")
	}
	b.shape, b.order = pick(b.shape, order), pick(b.order, order)
	return nil
}

func pick[T any](values []T, order []int) []T {
	picked := make([]T, len(order))
	for i, from := range order {
		picked[i] = values[from]
	}
	return picked
}

// alongArray takes one value for each axis of b.shape, and returns them in the order
// that the axes had before the pending transposition.
func (b *builder) alongArray(values []int64) []int64 {
	reordered := make([]int64, len(values))
	for i, axis := range b.order {
		reordered[axis] = values[i]
	}
	return reordered
}

// applyOrder adds the stage for the pending transposition, if that moves anything.
func (b *builder) applyOrder() {
	if slices.IsSorted(b.order) {
		return
	}
	width, shape := int64(b.dtype.Size), b.alongArray(b.shape)
	dst, src := array.Strides(shape, width), b.alongArray(array.Strides(b.shape, width))
	b.order = inOrder(len(shape))
	t, moves := transposition{width: int(width)}, false
	for i, length := range shape {
		if length > 1 {
			t.axes = append(t.axes, transposedAxis{int(length), int(dst[i]), int(src[i])})
			moves = moves || dst[i] != src[i]
		}
	}
	if moves {
		elements := array.Count(shape) * width
		b.add(stage{decode: sameSize(func(dst, src []byte) {
			t.copy(dst, src, slices.Clone(t.axes))
			copy(dst[elements:], src[elements:]) // for text, the bytes that the table points into
		})}, b.size)
	}
}

type transposition struct {
	width int
	axes  []transposedAxis
}

type transposedAxis struct{ length, dstStride, srcStride int }

// tileLength keeps both sides of a tile in the first-level cache.
const tileLength = 32

// copy halves the longest axis until what is left is small enough to be a tile.
func (t transposition) copy(dst, src []byte, axes []transposedAxis) {
	longest := &axes[0]
	for i := range axes {
		if axes[i].length > longest.length {
			longest = &axes[i]
		}
	}
	length := longest.length
	if length <= tileLength {
		t.copyTile(dst, src, axes)
		return
	}
	half := length / 2
	longest.length = half
	t.copy(dst, src, axes)
	longest.length = length - half
	t.copy(dst[half*longest.dstStride:], src[half*longest.srcStride:], axes)
	longest.length = length
}

func (t transposition) copyTile(dst, src []byte, axes []transposedAxis) {
	a := axes[0]
	if len(axes) == 1 {
		array.CopyStrided(dst, src, a.length, t.width, a.dstStride, a.srcStride)
		return
	}
	for i := range a.length {
		t.copyTile(dst[i*a.dstStride:], src[i*a.srcStride:], axes[1:])
	}
}
