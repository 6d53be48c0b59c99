package calcs

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
)

// A measuring finds the sizes of the files of a run's calculations. Where it can, it
// does so for all at once and without making the files.
type measuring struct {
	calc.Run
	stored map[string][]int64 // the sizes so far, by the path of a quantity
}

func newMeasuring(run calc.Run) measuring { return measuring{run, make(map[string][]int64)} }

// headerSize is the size of the header of a .npy file of numbers with two axes.
const headerSize = 128

// sizes returns the size of an entry in each calculation, or [calc.Absent].
func (m measuring) sizes(e *entry) ([]int64, error) {
	sizes, err := m.unroundedSizes(e)
	if !e.isRounded {
		return sizes, err
	}
	sizes = slices.Clone(sizes)
	for i, size := range sizes {
		if size != calc.Absent {
			sizes[i] = headerSize + (size-headerSize)/2
		}
	}
	return sizes, err
}

// unroundedSizes returns the sizes that an entry has without --float32. If there is no fast
// path, or it fails, it opens the file of each calculation. That copes with arrays that were
// not downloaded, and gives a precise error for damage.
func (m measuring) unroundedSizes(e *entry) (sizes []int64, err error) {
	err = errors.ErrUnsupported // unless a case below has a fast path
	switch {
	case e.IsStored && m.stored[e.Path] != nil:
		return m.stored[e.Path], nil
	case e.IsStored:
		sizes, err = m.Sizes(e.Path)
	case e.Path == calc.ScalarsName:
		sizes, err = scalarsSizes(m.Run)
	case e.Path == derive.GeometryName:
		sizes, err = geometrySizes(m.Run)
	}
	if err != nil {
		sizes = make([]int64, m.Len())
		for i := range sizes {
			if sizes[i], err = e.size(m.Calc(i)); err != nil {
				return nil, err
			}
		}
	}
	if e.IsStored {
		m.stored[e.Path] = sizes
	}
	return sizes, nil
}

// measure returns the sizes of all that is below a folder, in listing order.
func (m measuring) measure(f *folder, above string) (all []tree.Measured, err error) {
	for i := range f.Slots {
		slot := &f.Slots[i]
		measured := tree.Measured{Path: above + slot.Name, IsDir: slot.Folder != nil}
		var below []tree.Measured
		switch {
		case slot.Folder == nil:
			measured.Sizes, err = m.sizes(&slot.File)
		case m.Shard.IsPartial(): // only a walk can tell which calculations have the folder
			err = errors.ErrUnsupported
		default:
			measured.Sizes = make([]int64, m.Len())
			below, err = m.measure(slot.Folder, measured.Path+"/")
		}
		if err != nil {
			return nil, err
		}
		all = append(append(all, measured), below...)
	}
	return all, nil
}

// size opens the entry's file in one calculation and returns its size, or [calc.Absent].
func (e *entry) size(c calc.Calc) (int64, error) {
	switch present, err := e.IsPresent(c); {
	case !present || err != nil:
		return calc.Absent, err
	case e.Array != nil:
		a, err := e.Array(c)
		if err != nil {
			return 0, err
		}
		return npy.NewFile(a).Size(), nil
	}
	text, err := e.Text(c)
	if err != nil {
		return 0, err
	}
	return text.Content.Size(), nil
}

// scannerOf returns the run's shard as a [calc.Scanner]. It returns [errors.ErrUnsupported]
// unless the shard is stored by column and is fully downloaded.
func scannerOf(run calc.Run) (calc.Scanner, error) {
	scanner, ok := run.Shard.Reader.(calc.Scanner)
	if !ok || run.Shard.IsPartial() {
		return nil, errors.ErrUnsupported
	}
	return scanner, nil
}

// scalarsSizes returns the size of scalars.json for each calculation of a run. In a shard
// that is stored by column, those files have the same keys and white space. So it formats
// only the first, and adjusts its size by the lengths of the values.
func scalarsSizes(run calc.Run) ([]int64, error) {
	if _, err := scannerOf(run); err != nil {
		return nil, err
	}
	layout, layoutErr := run.Calc(0).Layout()
	first, _, err := derive.Scalars(run.Calc(0))
	if err := cmp.Or(layoutErr, err); err != nil {
		return nil, err
	}
	sizes := make([]int64, run.Len())
	for _, column := range layout.Columns {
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
func addLengths(sizes []int64, v *calc.Values) {
	var text []byte
	width := max(v.Width, 1)
	for i := range sizes {
		text = text[:0]
		switch v.Kind {
		case calc.Float, calc.Vector:
			for _, value := range v.Floats[i*width:][:width] {
				sizes[i] += int64(pyjson.FloatLength(value))
			}
		case calc.Int:
			text = strconv.AppendInt(text, v.Ints[i], 10)
		case calc.Flag:
			text = strconv.AppendBool(text, v.Ints[i] != 0)
		default:
			text = pyjson.Append(text, v.At(i))
		}
		sizes[i] += int64(len(text))
	}
}

var errWideCoordinate = errors.New("a coordinate may be wider than its column")

// geometrySizes returns the size of geometry.xyz for each calculation of a run. It needs
// only the number of atoms, since each atom's line has the same length unless a coordinate
// is huge.
func geometrySizes(run calc.Run) ([]int64, error) {
	scanner, err := scannerOf(run)
	if err != nil {
		return nil, err
	}
	first, count := run.Span()
	wide := false
	_, numbersErr := run.Sizes(calc.AtomicNumbers)
	sizes, coordsErr := run.Sizes(calc.Coords)
	_, unitErr := run.Values(calc.Repulsion)
	err = errors.Join(
		numbersErr, coordsErr, unitErr,
		scanner.Scan(calc.AtomicNumbers, first, count, func([]byte) {}), // the file fails if they are damaged
		scanner.Scan(calc.Coords, first, count, func(coords []byte) {
			wide = wide || slices.ContainsFunc(array.As[float64](coords), func(x float64) bool { return math.Abs(x) > derive.MaxNarrowCoordinate })
		}))
	if err != nil {
		return nil, err
	} else if wide {
		return nil, errWideCoordinate
	}
	for i := range sizes {
		sizes[i] = derive.GeometrySize(atomsIn(sizes[i]))
	}
	return sizes, nil
}

// atomsIn returns the number of atoms in a file of coordinates.
func atomsIn(size int64) int64 {
	const rowSize = 3 * 8
	return (size - headerSize) / rowSize
}
