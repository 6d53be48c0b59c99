package npyfile

import (
	"fmt"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A File is an open .npy file, in either byte order and either memory order.
type File struct {
	*source.File
	Header // describes the array as it is served
	cache  *cache.Cache
	// stored is the type in the file. It differs from DType only for bfloat16.
	stored npy.DType
}

// Open reads the header of the file at path.
func Open(path source.Path) (*File, error) { return open(path, ReadHeader) }

// OpenBFloat16 is like [Open], for a file that the caller knows to hold bfloat16. If its
// type is V2, the elements are served as float32.
func OpenBFloat16(path source.Path) (*File, error) {
	f, err := open(path, readHeader)
	if err == nil && f.stored == rawPairs {
		f.DType = array.Float32
	}
	return f, err
}

func open(path source.Path, read func(io.ReaderAt, int64) (Header, error)) (*File, error) {
	file, err := path.Open()
	if err != nil {
		return nil, err
	}
	header, err := read(file, file.Size())
	if err != nil {
		file.Forget(0, maxHeaderSize)
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{file, header, path.Cache(), header.DType}, nil
}

// Array returns the file's array, little-endian and in C order.
func (f *File) Array() npy.Array {
	if f.Fortran {
		return f.array(f.Shape, func(dst []byte, first int64) error { return f.readFortran(dst, first, f.Shape, 0, f.Shape[0]) })
	}
	return f.array(f.Shape, func(dst []byte, first int64) error { return f.readRuns(dst, first, f.count(dst), 0) })
}

// Slice returns a[:, index, :] of an array a that has three axes. In C order it is an
// [array.Gatherer], which reads all its rows in one operation.
func (f *File) Slice(index int64) npy.Array {
	rows, depth, width := f.Shape[0], f.Shape[1], f.Shape[2]
	shape := []int64{rows, width}
	if f.Fortran {
		return f.array(shape, func(dst []byte, first int64) error { return f.readFortran(dst, first, shape, index*rows, depth*rows) })
	}
	slice := f.storedArray(shape, func(dst []byte, first int64) error {
		return f.splitAtRows(dst, first, width, func(part []byte, row, column, _ int64) error {
			return f.readRuns(part, (row*depth+index)*width+column, min(f.count(part), width), depth*width)
		})
	})
	return f.served(array.WithGather(slice, func(dst []byte, rows []int64) error {
		size, ranges := width*int64(f.stored.Size), make([]source.Range, len(rows))
		for i, row := range rows {
			ranges[i] = source.Range{Offset: f.DataOffset + (row*depth+index)*size, Data: dst[int64(i)*size:][:size]}
		}
		if f.BigEndian {
			defer f.DType.Swap(dst[:int64(len(rows))*size])
		}
		return f.ReadRanges(ranges)
	}))
}

func (f *File) array(shape []int64, read func(dst []byte, first int64) error) npy.Array {
	return f.served(f.storedArray(shape, read))
}

// served converts a stored array of bfloat16 to float32, and returns any other unchanged.
func (f *File) served(stored npy.Array) npy.Array {
	if f.stored == rawPairs {
		return &array.Converted{Stored: stored, Conversion: array.FromBFloat16(false), Cache: f.cache}
	}
	return stored
}

// storedArray returns the array of the stored type, in little-endian.
func (f *File) storedArray(shape []int64, read func(dst []byte, first int64) error) npy.Array {
	return array.New(f.stored, shape, func(dst []byte, first int64) error {
		if f.BigEndian {
			defer f.DType.Swap(dst)
		}
		return read(dst, first)
	})
}

func (f *File) count(data []byte) int64 { return int64(len(data) / f.stored.Size) }

// readRuns fills dst with runs of width elements that lie stride elements apart.
func (f *File) readRuns(dst []byte, first, width, stride int64) error {
	size := int64(f.stored.Size)
	return f.ReadStrided(dst, f.DataOffset+first*size, int(width*size), stride*size)
}

// splitAtRows cuts a read into parts that are either whole rows or lie in one row.
func (f *File) splitAtRows(dst []byte, first, width int64, read func(part []byte, row, column, rows int64) error) error {
	for len(dst) > 0 {
		column, rows := first%width, f.count(dst)/width
		count := rows * width
		if column > 0 || rows == 0 {
			count, rows = min(width-column, f.count(dst)), 1
		}
		size := count * int64(f.stored.Size)
		if err := read(dst[:size], first/width, column, rows); err != nil {
			return err
		}
		dst, first = dst[size:], first+count
	}
	return nil
}

// readFortran reads from an array whose first axis varies fastest in the file. A column,
// which has one element of every row, is contiguous there. The first column starts at
// element base, and the columns lie stride elements apart.
func (f *File) readFortran(dst []byte, first int64, shape []int64, base, stride int64) error {
	size, width := int64(f.stored.Size), array.Count(shape[1:])
	storedColumn := func(column int64) (position int64) { // from C order to Fortran order
		for _, length := range slices.Backward(shape[1:]) {
			position, column = position*length+column%length, column/length
		}
		return position
	}
	return f.splitAtRows(dst, first, width, func(part []byte, row, column, rows int64) error {
		if f.count(part) < width { // a part of one row needs only its own columns
			for ; len(part) > 0; part, column = part[size:], column+1 {
				if err := f.readRuns(part[:size], base+storedColumn(column)*stride+row, 1, 0); err != nil {
					return err
				}
			}
			return nil
		}
		columns, err := f.cache.Scratch(len(part))
		if err != nil {
			return err
		}
		defer columns.Release()
		if err := f.readRuns(columns.Bytes(), base+row, rows, stride); err != nil {
			return err
		}
		for column := range width {
			array.CopyStrided(part[column*size:], columns.Bytes()[storedColumn(column)*rows*size:], int(rows), int(size), int(width*size), int(size))
		}
		return nil
	})
}
