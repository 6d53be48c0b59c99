package exported

import (
	"bytes"
	"fmt"
	"math"
	"sort"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/omol"
)

// A matrix is worked through in square tiles of this side, which fit the
// processor's cache and bound the memory whatever the size of the basis.
const tile = 512

func (c *calculation) nbas() (int64, error) {
	nbas := c.scalars.integer("scalar_i", "nbas")
	if nbas < 1 || nbas > omol.MaxBasis {
		return 0, fmt.Errorf("%s: nbas is missing, or not from 1 to %d", c.files.locate(scalarsName), omol.MaxBasis)
	}
	return nbas, nil
}

// triangle reads a Fock matrix as its upper triangle in whole micro-Hartree.
func (c *calculation) triangle(name string) (int64, reader, error) {
	n, err := c.nbas()
	if err == nil {
		_, err = c.expect(name, array.Float64, n, n)
	}
	files := c.files
	return rowStart(n, n), func(dst []byte, first int64) error {
		return files.with(name, first, func(a *npyFile) error { return a.readTriangle(array.As[int32](dst), first) })
	}, err
}

// rowStart returns where a row starts in the upper triangle of side n.
func rowStart(row, n int64) int64 { return row * (2*n - row + 1) / 2 }

func (a *npyFile) readTriangle(dst []int32, first int64) error {
	n := a.Shape[0]
	rowOf := func(index int64) int64 {
		return int64(sort.Search(int(n), func(row int) bool { return rowStart(int64(row)+1, n) > index }))
	}
	end := rowOf(first+int64(len(dst))-1) + 1
	for top := rowOf(first); top < end; top += tile {
		for left := top; left < n; left += tile {
			if err := a.readTile(dst, first, top, min(tile, end-top), left, min(tile, n-left)); err != nil {
				return err
			}
		}
	}
	return nil
}

// readTile stores what dst wants of a tile, and compares it with its mirror image.
func (a *npyFile) readTile(dst []int32, first, top, height, left, width int64) error {
	upperBytes, upperStride, err := a.block(top, height, left, width)
	if err != nil {
		return err
	}
	lowerBytes, lowerStride, err := a.block(left, width, top, height)
	if err != nil {
		return err
	}
	upper, lower := array.As[float64](upperBytes), array.As[float64](lowerBytes)
	for i := top; i < top+height; i++ {
		shift := rowStart(i, a.Shape[0]) - i - first // from a column to its place in dst
		for j := max(left, i, -shift); j < min(left+width, int64(len(dst))-shift); j++ {
			value, mirrored := upper[(i-top)*upperStride+j-left], lower[(j-left)*lowerStride+i-top]
			stored := int32(math.RoundToEven(value * (1 / omol.MicroHartree)))
			switch served := math.Float64bits(float64(stored) * omol.MicroHartree); {
			case served != math.Float64bits(value):
				return fmt.Errorf("%s: [%d, %d] is %v, but a store holds only 32-bit integers times 1e-6", a.location, i, j, value)
			case served != math.Float64bits(mirrored):
				return fmt.Errorf("%s: [%d, %d] is %v and [%d, %d] is %v, but a store holds only symmetric matrices", a.location, i, j, value, j, i, mirrored)
			}
			dst[shift+j] = stored
		}
	}
	return nil
}

// coefficients reads the orbitals of a spin one after another: all of them if
// the export has them, and otherwise the occupied ones.
func (c *calculation) coefficients(a omol.StoredArray, spin string) (int64, reader, error) {
	occupiedName, allName, files := "C_occ_"+spin+".npy", "C_"+spin+".npy", c.files
	n, err := c.nbas()
	if err != nil {
		return 0, nil, err
	}
	header, err := c.expect(occupiedName, a.DType, n, anyLength)
	if err != nil {
		return 0, nil, err
	}
	nocc := header.Shape[1]
	if said := c.scalars.integer("mo_i", "nocc_"+spin); nocc > n || nocc != said && (nocc > 0 || files.has(allName)) {
		return 0, nil, fmt.Errorf("%s has %d orbitals, but %s has nbas %d and nocc_%s %d", files.locate(occupiedName), nocc, scalarsName, n, spin, said)
	}
	occupied := files.transposed(occupiedName)
	if !files.has(allName) {
		return n * nocc, occupied, nil
	}
	_, err = c.expect(allName, a.DType, n, n)
	return n * n, func(dst []byte, first int64) error {
		if err := files.transposed(allName)(dst, first); err != nil || first >= n*nocc {
			return err
		}
		prefix := make([]byte, min((n*nocc-first)*int64(a.DType.Size), int64(len(dst))))
		err := occupied(prefix, first)
		if err == nil && !bytes.HasPrefix(dst, prefix) {
			err = disagrees(files.locate(occupiedName), allName)
		}
		return err
	}, err
}

func (f *files) transposed(name string) reader {
	return func(dst []byte, first int64) error {
		return f.with(name, first, func(a *npyFile) error { return a.readTransposed(dst, first) })
	}
}

// readTransposed fills dst with the matrix's columns, laid end to end.
func (a *npyFile) readTransposed(dst []byte, first int64) error {
	if a.Fortran {
		return a.read(dst, first)
	}
	n, size := a.Shape[0], int64(a.DType.Size)
	end := first + int64(len(dst))/size
	columns := (end + n - 1) / n
	for left := first / n; left < columns; left += tile {
		for top := int64(0); top < n; top += tile {
			height, width := min(tile, n-top), min(tile, columns-left)
			block, stride, err := a.block(top, height, left, width)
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
}
