package matrix

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// groupSize is about how many bytes of rows are read and cached together.
const groupSize = 1 << 20

// Grouped is a matrix whose rows are cached in groups, for callers that read them
// repeatedly.
type Grouped struct {
	npy.Array
	Cache *cache.Cache
	// Key names the group that starts at a row.
	Key func(row int64) cache.Key
}

// Visit calls take for each group that overlaps the rows [from, to), with the index of the
// group's first row. The bytes are valid only during the call.
func (g Grouped) Visit(from, to int64, take func(first int64, rows []byte) error) error {
	height, width := g.Shape()[0], g.Shape()[1]
	rowSize := width * int64(g.DType().Size)
	perGroup := max(groupSize/rowSize, 1)
	for first := from / perGroup * perGroup; first < to; first += perGroup {
		group, err := g.Cache.Bytes(g.Key(first), int(min(perGroup, height-first)*rowSize), func(dst []byte) error {
			return g.Read(dst, first*width)
		})
		if err != nil {
			return err
		}
		err = func() error {
			defer group.Release()
			return take(first, group.Bytes())
		}()
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadTransposed fills dst from flat index first of the transposed matrix.
func (g Grouped) ReadTransposed(dst []byte, first int64) error {
	part := NewTransposedPart(dst, int(first), int(g.Shape()[1]), int(g.Shape()[0]), g.DType().Size)
	from, to := part.Needs()
	return g.Visit(int64(from), int64(to), func(row int64, rows []byte) error {
		part.Take(rows, int(row))
		return nil
	})
}

// Tile is the side of the square blocks in which large matrices are processed. A block fits
// the processor's cache, and bounds the memory whatever the size of the basis.
const Tile = 512

// Block returns a rectangle of a matrix, and how many elements apart its rows
// are. It reads whole rows where that is cheaper than a read for each.
func Block(a npy.Array, top, height, left, width int64) (data []byte, stride int64, err error) {
	const cheapGap = 16 << 10
	size, length := int64(a.DType().Size), a.Shape()[1]
	if (length-width)*size <= cheapGap {
		data = make([]byte, ((height-1)*length+width)*size)
		return data, length, a.Read(data, top*length+left)
	}
	data = make([]byte, height*width*size)
	for row := int64(0); row < height && err == nil; row++ {
		err = a.Read(data[row*width*size:][:width*size], (top+row)*length+left)
	}
	return data, width, err
}

// Transposed returns the transpose of a matrix. Unlike [Grouped.ReadTransposed], a
// read takes only the columns that it needs, and caches nothing.
func Transposed(a npy.Array) npy.Array {
	n, size := a.Shape()[0], int64(a.DType().Size)
	return array.New(a.DType(), []int64{a.Shape()[1], n}, func(dst []byte, first int64) error {
		if len(dst) == 0 {
			return nil
		}
		end := first + int64(len(dst))/size
		columns := (end + n - 1) / n
		for left := first / n; left < columns; left += Tile {
			for top := int64(0); top < n; top += Tile {
				height, width := min(Tile, n-top), min(Tile, columns-left)
				block, stride, err := Block(a, top, height, left, width)
				if err != nil {
					return err
				}
				for j := left; j < left+width; j++ {
					if from, to := max(top, first-j*n), min(top+height, end-j*n); from < to {
						array.CopyStrided(dst[(j*n+from-first)*size:], block[((from-top)*stride+j-left)*size:], int(to-from), int(size), int(size), int(stride*size))
					}
				}
			}
		}
		return nil
	})
}
