package exported

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/job/pack"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/npy"
)

// A calculation is being examined. It is dropped once it has given a reader for
// each stored array.
type calculation struct {
	files   *files
	scalars *scalars
	headers map[string]npyfile.Header // of the files looked at so far
}

// A reader fills dst from a calculation's rows of a stored array.
type reader func(dst []byte, first int64) error

func (f *Folder) read(at location) (*calculation, error) {
	files, err := listFiles(at, f.sums)
	if err != nil {
		return nil, err
	}
	scalars, err := files.readScalars()
	return &calculation{files, scalars, make(map[string]npyfile.Header)}, err
}

// open checks the types and shapes of a calculation's files. Their numbers are
// checked when they are read.
func (f *Folder) open(at location) (*pack.Calculation, error) {
	c, err := f.read(at)
	if err != nil {
		return nil, err
	}
	l, err := f.layoutOf(c)
	if err != nil {
		return nil, err
	}
	rows, readers := make([]int64, len(l.template.Arrays)), make([]reader, len(l.template.Arrays))
	for i, a := range l.template.Arrays {
		if rows[i], readers[i], err = c.stored(a, l); err != nil {
			return nil, err
		}
	}
	computed, err := f.sortOutOthers(c, l)
	if err != nil {
		return nil, err
	}
	version := string(array.Bytes(c.files.stamp))
	c.files.stamp = nil
	return &pack.Calculation{
		Name: at.name, Template: l.template, Labels: c.scalars.labels, Rows: rows, Version: version, Inputs: c.files.inputs, Computed: computed,
		Read: func(array int, dst []byte, first int64) error { return readers[array](dst, first) },
	}, nil
}

// sortOutOthers returns those of the files outside the stored arrays that a store
// computes. It asks to leave out the rest.
func (f *Folder) sortOutOthers(c *calculation, l *layout) (computed []pack.ComputedFile, err error) {
	files := c.files
	for _, m := range files.members {
		_, isStored := c.headers[m.name]
		_, isLeftOut := f.leftOut.Load(m.name)
		switch {
		case isStored, isLeftOut, m.name == scalarsName:
		case slices.Contains(l.served, m.name):
			computed = append(computed, pack.ComputedFile{Path: m.name, Location: files.locate(m.name), Read: func(use func(*io.SectionReader) error) error {
				o, err := files.open(m.name)
				if err != nil {
					return err
				}
				defer o.CloseIdle()
				return cmp.Or(files.check(o), use(o.content()))
			}})
		default:
			cause := fmt.Errorf("%s: packing it is an %w, since a store has no place for it", files.locate(m.name), errors.ErrUnsupported)
			if err := f.log.LeaveOut("such files", cause); err != nil {
				return nil, err
			}
			f.leftOut.Store(m.name, true)
		}
	}
	return computed, nil
}

func (c *calculation) header(name string) (npyfile.Header, error) {
	if header, ok := c.headers[name]; ok {
		return header, nil
	}
	a, err := c.files.openArray(name)
	if err != nil {
		return npyfile.Header{}, err
	}
	a.CloseIdle()
	c.headers[name] = a.Header
	return a.Header, nil
}

// anyLength stands for a length that nothing else dictates.
const anyLength = -1

// expect checks a file's type and shape, and returns its header.
func (c *calculation) expect(name string, dtype npy.DType, shape ...int64) (npyfile.Header, error) {
	header, err := c.header(name)
	fits := func(got, want int64) bool { return got == want || want == anyLength }
	if err == nil && (header.DType != dtype || !slices.EqualFunc(header.Shape, shape, fits)) {
		want := strings.ReplaceAll(fmt.Sprint(shape), "-1", "n")
		err = fmt.Errorf("%s holds %v of shape %v, want %v of shape %s", c.files.locate(name), header.DType, header.Shape, dtype, want)
	}
	return header, err
}

// length returns that of a vector that has been checked.
func (c *calculation) length(name string) int64 { return c.headers[name].Shape[0] }

// stored returns the calculation's rows of an array. It relies on being called
// in the order of the template, where an array follows the one that dictates its length.
func (c *calculation) stored(a omol.StoredArray, l *layout) (rows int64, read reader, err error) {
	const atoms = "atomic_numbers.npy"
	spin := a.Name[len(a.Name)-1:]
	switch pair, isPair := strings.CutPrefix(a.Name, "pair_"); {
	case a.Offsets == "":
		row := c.scalars.tables[a.Name].row
		return 1, func(dst []byte, first int64) error { copy(dst, row[first*int64(a.DType.Size):]); return nil }, nil
	case a.Name == "atom_z":
		return c.asItIs(a, atoms, anyLength)
	case a.Name == "atom_f8":
		return c.sideBySide(a, l.atomFloats, c.length(atoms))
	case a.Name == "atom_shell":
		return c.sideBySide(a, l.atomShells, c.length(atoms))
	case isPair && strings.HasSuffix(pair, "_index"):
		return c.asItIs(a, path.Join(pairsFolder, pair+".npy"), anyLength)
	case isPair:
		return c.asItIs(a, path.Join(pairsFolder, pair+".npy"), c.length(path.Join(pairsFolder, strings.TrimSuffix(pair, "_value")+"_index.npy")))
	case !c.shouldHave(strings.TrimSuffix(a.Name, "_"+spin), spin):
		return 0, nil, nil
	case a.Name == "occ_"+spin:
		return c.asItIs(a, a.Name+".npy", c.length("eps_"+spin+".npy"))
	case a.Name == "fock_"+spin:
		return c.triangle(a.Name + ".npy")
	case a.Name == "cmo_"+spin:
		return c.coefficients(a, spin)
	case a.Name == "gbw_occ_"+spin:
		return c.occupations(a, spin)
	default:
		return c.asItIs(a, a.Name+".npy", anyLength)
	}
}

// shouldHave reports whether a calculation has a quantity that only some have.
// One file of a set, or a flag, is enough to make the others be missed.
func (c *calculation) shouldHave(quantity, spin string) bool {
	hasAny := func(stems ...string) bool {
		return slices.ContainsFunc(stems, func(stem string) bool { return c.files.has(stem + "_" + spin + ".npy") })
	}
	switch quantity {
	case "eps", "occ":
		return hasAny("eps", "occ")
	case "fock":
		return hasAny("fock") || spin == "a" && c.scalars.flag("flags", "has_fock")
	default:
		return hasAny("C_occ", "C", "gbw_eps", "gbw_occ", "cocc_occ") || spin == "a" && c.scalars.flag("mo_flags", "mo_ok")
	}
}

// with opens a file for one read of a stored array. The read that starts at the
// beginning also tests the file's checksum, so that this is done once.
func (f *files) with(name string, first int64, use func(*npyFile) error) error {
	a, err := f.openArray(name)
	if err != nil {
		return err
	}
	defer a.CloseIdle()
	if first == 0 {
		if err := f.check(a.opened); err != nil {
			return err
		}
	}
	return use(a)
}

func (f *files) reader(name string) reader {
	return func(dst []byte, first int64) error {
		return f.with(name, first, func(a *npyFile) error { return a.read(dst, first) })
	}
}

func (c *calculation) asItIs(a omol.StoredArray, name string, rows int64) (int64, reader, error) {
	if _, err := c.expect(name, a.DType, slices.Concat([]int64{rows}, a.RowShape)...); err != nil {
		return 0, nil, err
	}
	return c.length(name), c.files.reader(name), nil
}

// sideBySide joins the columns of files that have a row for each atom.
func (c *calculation) sideBySide(a omol.StoredArray, names []string, atoms int64) (int64, reader, error) {
	for i, name := range names {
		shape := []int64{atoms}
		if a.Name == "atom_shell" {
			shape = append(shape, a.RowLength()/int64(len(names)))
		} else if i < 2 { // the coordinates and the forces
			shape = append(shape, 3)
		}
		if _, err := c.expect(name, a.DType, shape...); err != nil {
			return 0, nil, err
		}
	}
	files, size, length := c.files, a.DType.Size, a.RowLength()
	return atoms, func(dst []byte, first int64) error {
		rows := len(dst) / size / int(length) // a chunk is whole rows
		for _, name := range names {
			err := files.with(name, first, func(file *npyFile) error {
				width := array.Count(file.Shape[1:])
				run, columns := int(width)*size, make([]byte, rows*int(width)*size)
				if err := file.read(columns, first/length*width); err != nil {
					return err
				}
				array.CopyStrided(dst, columns, rows, run, int(length)*size, run)
				dst = dst[run:]
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// occupations reads gbw_occ, from whose start a store serves cocc_occ.
func (c *calculation) occupations(a omol.StoredArray, spin string) (int64, reader, error) {
	name, prefixName, files := a.Name+".npy", "cocc_occ_"+spin+".npy", c.files
	rows, read, err := c.asItIs(a, name, anyLength)
	if err != nil {
		return 0, nil, err
	}
	nocc := c.scalars.integer("mo_i", "nocc_"+spin)
	if nocc < 0 { // as a Python slice does
		nocc = max(rows+nocc, 0)
	}
	nocc = min(nocc, rows)
	_, err = c.expect(prefixName, a.DType, nocc)
	return rows, func(dst []byte, first int64) error {
		if err := read(dst, first); err != nil || first >= nocc {
			return err
		}
		prefix := make([]byte, min((nocc-first)*int64(a.DType.Size), int64(len(dst))))
		err := files.reader(prefixName)(prefix, first)
		if err == nil && !bytes.HasPrefix(dst, prefix) {
			err = disagrees(files.locate(prefixName), name)
		}
		return err
	}, err
}

func disagrees(location, with string) error {
	return fmt.Errorf("%s differs from the start of %s, and a store holds these numbers only once", location, with)
}
