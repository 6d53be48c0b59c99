package calcs

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/tree"
)

// A measure returns the size of one file for each calculation of a run, or
// [omol.Absent], without making the files. It fails if making any of them would.
type measure func(omol.Run) ([]int64, error)

// eachOf returns what bulk says of a run. If that fails, or there is no bulk, it
// asks each calculation, which can do without an array that was not downloaded
// and can name the damage.
func eachOf[T any](run omol.Run, bulk func(omol.Run) ([]T, error), single func(omol.Calc) (T, error)) ([]T, error) {
	if bulk != nil {
		if values, err := bulk(run); err == nil {
			return values, nil
		}
	}
	values := make([]T, run.Len())
	for i := range values {
		var err error
		if values[i], err = single(run.Calc(i)); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// measure returns the sizes of all that is below a folder, in listing order.
func (f *folder) measure(run omol.Run, above string, wanted func(*entry) bool) (all []tree.Measured, err error) {
	for i := range f.entries {
		e := &f.entries[i]
		if e.folder == nil && !wanted(e) {
			continue
		}
		m := tree.Measured{Path: above + e.name, IsDir: e.folder != nil}
		if m.IsDir && !run.Shard.IsPartial() {
			m.Sizes = make([]int64, run.Len())
		} else if m.Sizes, err = eachOf(run, e.measure, e.size); err != nil {
			return nil, err
		}
		if all = append(all, m); m.IsDir {
			below, err := e.folder.measure(run, m.Path+"/", wanted)
			if err != nil {
				return nil, err
			}
			all = append(all, below...)
		}
	}
	return all, nil
}

// size is a [measure] of one calculation, which makes the file.
func (e *entry) size(c omol.Calc) (int64, error) {
	switch present, err := e.isPresent(c); {
	case !present || err != nil:
		return omol.Absent, err
	case e.folder != nil:
		return 0, nil
	case e.array != nil:
		a, err := e.array(c)
		if err != nil {
			return 0, err
		}
		return npyHeaderSize + dataSize(a), nil
	}
	file, err := e.file(c)
	if err != nil {
		return 0, err
	}
	return file.Size(), nil
}

// npySizes turns a measure of arrays into one of their files.
func npySizes(ofArrays measure) measure {
	return func(run omol.Run) ([]int64, error) {
		sizes, err := ofArrays(run)
		for i, size := range sizes {
			if size != omol.Absent {
				sizes[i] += npyHeaderSize
			}
		}
		return sizes, err
	}
}

// onlyWhere returns a measure of a file that only some calculations have.
func (m measure) onlyWhere(present func(omol.Run) ([]bool, error)) measure {
	return func(run omol.Run) ([]int64, error) {
		has, err := present(run)
		if err != nil {
			return nil, err
		}
		sizes, err := m(run)
		for i := range sizes {
			if !has[i] {
				sizes[i] = omol.Absent
			}
		}
		return sizes, err
	}
}

func hasRows(f omol.Field) func(omol.Run) ([]bool, error) {
	return func(run omol.Run) ([]bool, error) {
		rows, err := run.Rows(f)
		has := make([]bool, len(rows))
		for i := range rows {
			has[i] = rows[i] > 0
		}
		return has, err
	}
}

// scalarsSizes uses that all calculations of a shard have the same keys and
// white space, and differ only in the length of their values.
func scalarsSizes(run omol.Run) ([]int64, error) {
	if run.Shard.IsPartial() {
		return nil, omol.ErrNotDownloaded
	}
	first, _, err := scalarsJSON(run.Calc(0))
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, run.Len())
	for _, column := range run.Shard.Layout.Columns {
		values, err := run.Values(column)
		if err != nil {
			return nil, err
		}
		addLengths(sizes, &values)
	}
	rest := int64(len(first)) - sizes[0]
	for i := range sizes {
		sizes[i] += rest
	}
	return sizes, nil
}

// addLengths adds the length in JSON of each calculation's value.
func addLengths(sizes []int64, v *omol.Values) {
	var text []byte
	for i := range sizes {
		switch text = text[:0]; v.Kind {
		case omol.Float, omol.Vector:
			for _, value := range v.Floats[i*v.Width:][:v.Width] {
				sizes[i] += int64(pyjson.FloatLength(value))
			}
		case omol.Int:
			text = strconv.AppendInt(text, v.Ints[i], 10)
		case omol.Flag:
			text = strconv.AppendBool(text, v.Ints[i] != 0)
		default:
			text = pyjson.Append(text, v.At(i))
		}
		sizes[i] += int64(len(text))
	}
}

var errWideCoordinate = errors.New("a coordinate may be wider than its column")

// geometrySizes uses that all atoms have lines of one length.
func geometrySizes(run omol.Run) ([]int64, error) {
	layout := run.Shard.Layout
	for _, f := range []omol.Field{layout.AtomicNumbers, layout.Coords} {
		if _, err := run.ArraySizes(f); err != nil {
			return nil, err
		}
	}
	const fits = 999_999 // with a sign and 8 decimals
	wide := false
	_, unitErr := run.Values(&omol.Column{Name: "e_nuc_rep", Kind: omol.Float, Width: 1})
	err := errors.Join(
		unitErr,
		omol.EachValue(run, layout.AtomicNumbers, func([]int16) {}), // the file fails if they are damaged
		omol.EachValue(run, layout.Coords, func(coords []float64) {
			wide = wide || slices.ContainsFunc(coords, func(x float64) bool { return math.Abs(x) > fits })
		}))
	if err != nil {
		return nil, err
	} else if wide {
		return nil, errWideCoordinate
	}
	sizes, err := run.Rows(layout.Coords)
	lineSize := int64(len(appendAtom(nil, 1, []float64{0, 0, 0})))
	for i, atoms := range sizes {
		sizes[i] = int64(len(strconv.FormatInt(atoms, 10))+len(xyzComment)) + atoms*lineSize
	}
	return sizes, err
}
