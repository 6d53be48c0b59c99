package omol

import (
	"bytes"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/matrix"
	"github.com/shardfs/shardfs/npy"
)

// A rowsReader fills dst from a calculation's rows of a stored array.
type rowsReader func(dst []byte, first int64) error

// anyLength in an expected shape matches any length.
const anyLength = -1

// take returns one of the calculation's files after checking its type and shape, and
// marks it as used.
func (r *rebuilder) take(name string, dtype npy.DType, shape ...int64) (npy.Array, error) {
	if !r.has(name) {
		return nil, r.lacks(name)
	}
	a, fits := r.arrays[name], func(got, want int64) bool { return got == want || want == anyLength }
	if a.DType() != dtype || !slices.EqualFunc(a.Shape(), shape, fits) {
		return nil, r.unfit("has %v of shape %v in %s, rather than %v of shape %s", a.DType(), a.Shape(), name, dtype, strings.ReplaceAll(fmt.Sprint(shape), "-1", "n"))
	}
	r.used[name] = true
	return a.Array, nil
}

// length returns the number of rows of a file that take has checked.
func (r *rebuilder) length(name string) int64 { return r.arrays[name].Shape()[0] }

// stored returns the calculation's rows of an array. It must be called in the order
// of the template, in which an array follows the one that sets its length.
func (r *rebuilder) stored(a StoredArray) (rows int64, read rowsReader, err error) {
	spin := a.Name[len(a.Name)-1:]
	switch pair, isPair := strings.CutPrefix(a.Name, "pair_"); {
	case a.Offsets == "":
		row := r.grouped.tables[a.Name].row
		return 1, func(dst []byte, first int64) error { copy(dst, row[first*int64(a.DType.Size):]); return nil }, nil
	case a.Name == "atom_z":
		return r.asItIs(a, calc.AtomicNumbers, anyLength)
	case a.Name == "atom_f8":
		return r.sideBySide(a, r.atomFloats)
	case a.Name == "atom_shell":
		return r.sideBySide(a, r.atomShells)
	case isPair && strings.HasSuffix(pair, "_index"):
		return r.asItIs(a, path.Join(pairsFolder, pair+".npy"), anyLength)
	case isPair:
		return r.asItIs(a, path.Join(pairsFolder, pair+".npy"), r.length(path.Join(pairsFolder, strings.TrimSuffix(pair, "_value")+"_index.npy")))
	case !r.shouldHave(strings.TrimSuffix(a.Name, "_"+spin), spin):
		return 0, nil, nil
	case a.Name == "occ_"+spin:
		return r.asItIs(a, a.Name+".npy", r.length("eps_"+spin+".npy"))
	case a.Name == "fock_"+spin:
		return r.triangle(a.Name + ".npy")
	case a.Name == "cmo_"+spin:
		return r.coefficients(a, spin)
	case a.Name == "gbw_occ_"+spin:
		return r.occupations(a, spin)
	default:
		return r.asItIs(a, a.Name+".npy", anyLength)
	}
}

// shouldHave reports whether a calculation has a quantity that only some have. If
// one file of a group or its flag is present, all are required.
func (r *rebuilder) shouldHave(quantity, spin string) bool {
	hasAny := func(stems ...string) bool {
		return slices.ContainsFunc(stems, func(stem string) bool { return r.has(stem + "_" + spin + ".npy") })
	}
	switch quantity {
	case "eps", "occ":
		return hasAny("eps", "occ")
	case "fock":
		return hasAny("fock") || spin == "a" && r.grouped.flag("flags", "has_fock")
	default:
		return hasAny("C_occ", "C", "gbw_eps", "gbw_occ", "cocc_occ") || spin == "a" && r.grouped.flag("mo_flags", "mo_ok")
	}
}

func (r *rebuilder) asItIs(a StoredArray, name string, rows int64) (int64, rowsReader, error) {
	file, err := r.take(name, a.DType, slices.Concat([]int64{rows}, a.RowShape)...)
	if err != nil {
		return 0, nil, err
	}
	return r.length(name), file.Read, nil
}

// sideBySide joins the columns of files that have a row for each atom.
func (r *rebuilder) sideBySide(a StoredArray, names []string) (_ int64, _ rowsReader, err error) {
	atoms, files := r.length(calc.AtomicNumbers), make([]npy.Array, len(names))
	for i, name := range names {
		shape := []int64{atoms}
		if a.Name == "atom_shell" {
			shape = append(shape, a.RowLength()/int64(len(names)))
		} else if name == calc.Coords || name == calc.Forces {
			shape = append(shape, 3)
		}
		if files[i], err = r.take(name, a.DType, shape...); err != nil {
			return 0, nil, err
		}
	}
	size, length := a.DType.Size, a.RowLength()
	return atoms, func(dst []byte, first int64) error {
		rows := len(dst) / size / int(length) // a chunk is whole rows
		for _, file := range files {
			width := array.Count(file.Shape()[1:])
			run, columns := int(width)*size, make([]byte, rows*int(width)*size)
			if err := file.Read(columns, first/length*width); err != nil {
				return err
			}
			array.CopyStrided(dst, columns, rows, run, int(length)*size, run)
			dst = dst[run:]
		}
		return nil
	}, nil
}

// occupations reads gbw_occ. A shard serves cocc_occ as a prefix of gbw_occ, so the
// calculation's cocc_occ must equal that prefix.
func (r *rebuilder) occupations(a StoredArray, spin string) (int64, rowsReader, error) {
	name, startName := a.Name+".npy", "cocc_occ_"+spin+".npy"
	rows, read, err := r.asItIs(a, name, anyLength)
	if err != nil {
		return 0, nil, err
	}
	start, err := r.take(startName, a.DType, occupiedAmong(rows, r.grouped.integer("mo_i", "nocc_"+spin)))
	return rows, startingWith(read, start, r.unfit("has a %s that differs from the start of %s", startName, name)), err
}

// startingWith wraps read so that it fails with mismatch unless its data begins with
// the elements of start.
func startingWith(read rowsReader, start npy.Array, mismatch error) rowsReader {
	return func(dst []byte, first int64) error {
		count := array.Count(start.Shape())
		if err := read(dst, first); err != nil || first >= count {
			return err
		}
		prefix := make([]byte, min((count-first)*int64(start.DType().Size), int64(len(dst))))
		err := start.Read(prefix, first)
		if err == nil && !bytes.HasPrefix(dst, prefix) {
			err = mismatch
		}
		return err
	}
}

// coefficients reads the orbitals of a spin one after another: all of them if
// the calculation has them, and otherwise the occupied ones.
func (r *rebuilder) coefficients(a StoredArray, spin string) (int64, rowsReader, error) {
	occupiedName, allName, n := "C_occ_"+spin+".npy", "C_"+spin+".npy", r.grouped.integer("scalar_i", "nbas")
	occupied, err := r.take(occupiedName, a.DType, max(n, 1), anyLength)
	if err != nil {
		return 0, nil, err
	}
	nocc := occupied.Shape()[1]
	if said := r.grouped.integer("mo_i", "nocc_"+spin); nocc > n || nocc != said && (nocc > 0 || r.has(allName)) {
		return 0, nil, r.unfit("has %d orbitals in %s, but nbas %d and nocc_%s %d", nocc, occupiedName, n, spin, said)
	}
	if !r.has(allName) {
		return n * nocc, matrix.Transposed(occupied).Read, nil
	}
	all, err := r.take(allName, a.DType, n, n)
	if err != nil {
		return 0, nil, err
	}
	return n * n, startingWith(matrix.Transposed(all).Read, matrix.Transposed(occupied), r.unfit("has a %s that differs from the start of %s", occupiedName, allName)), nil
}

// triangle reads a Fock matrix as its upper triangle in whole micro-Hartree.
func (r *rebuilder) triangle(name string) (int64, rowsReader, error) {
	n, c := r.grouped.integer("scalar_i", "nbas"), contents{Calc: r.Calc}
	if !isBasisSize(n) {
		return 0, nil, r.unfit("has no nbas")
	}
	fock, err := r.take(name, array.Float64, n, n)
	return rowStart(n, n), func(dst []byte, first int64) error {
		t := triangleRead{fock, array.As[int32](dst), first}
		end := rowOf(first+int64(len(t.dst))-1, n) + 1
		for top := rowOf(first, n); top < end; top += matrix.Tile {
			for left := top; left < n; left += matrix.Tile {
				if fits, err := t.readTile(top, min(matrix.Tile, end-top), left, min(matrix.Tile, n-left)); err != nil {
					return err
				} else if !fits {
					return c.unfit("has a %s that is not symmetric, or not of 32-bit integers times 1e-6", name)
				}
			}
		}
		return nil
	}, err
}

// A triangleRead fills dst with a matrix's upper triangle, from the flat index first
// on.
type triangleRead struct {
	matrix npy.Array
	dst    []int32
	first  int64
}

// readTile converts the part of a tile that falls in dst to micro-Hartree. It
// reports whether a shard would serve the same bits again, both for those elements
// and for their mirror images below the diagonal.
func (t triangleRead) readTile(top, height, left, width int64) (fits bool, err error) {
	upperBytes, upperStride, err := matrix.Block(t.matrix, top, height, left, width)
	if err != nil {
		return false, err
	}
	lowerBytes, lowerStride, err := matrix.Block(t.matrix, left, width, top, height)
	if err != nil {
		return false, err
	}
	upper, lower := array.As[float64](upperBytes), array.As[float64](lowerBytes)
	for i := top; i < top+height; i++ {
		shift := rowStart(i, t.matrix.Shape()[0]) - i - t.first // from a column to its place in dst
		for j := max(left, i, -shift); j < min(left+width, int64(len(t.dst))-shift); j++ {
			value, mirrored := upper[(i-top)*upperStride+j-left], lower[(j-left)*lowerStride+i-top]
			stored := int32(toMicroHartree(value))
			if served := math.Float64bits(float64(stored) * microHartree); served != math.Float64bits(value) || served != math.Float64bits(mirrored) {
				return false, nil
			}
			t.dst[shift+j] = stored
		}
	}
	return true, nil
}
