package omol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
)

// A reader is a shard of OMol25's schema, as a [calc.Reader] with all optional methods.
type reader struct{ *shard }

// toModel returns the shard as a [calc.Shard].
func (s *shard) toModel() *calc.Shard {
	served := &calc.Shard{Reader: reader{s}, Name: strings.TrimSuffix(s.name, shardSuffix), Dir: s.dir, Names: s.names, Owner: cache.NewOwner()}
	if s.layout.isGeneral() {
		served.Reader = newGeneralReader(s)
	}
	if s.absent != nil {
		served.Lacking = make(map[string]bool)
		for name, column := range s.layout.columns {
			served.Lacking[name] = s.lacksColumn(column)
		}
	}
	return served
}

func (s *shard) Location(row int) string { return fmt.Sprintf("%s: row %d", s.dir, row) }

// Footprint implements [calc.Reader].
func (s *shard) Footprint() (source.Inputs, int64, error) {
	snapshot, err := source.TakeSnapshot(s.dir, source.MaxSnapshotFiles)
	if err != nil {
		return source.Inputs{}, 0, err
	}
	return snapshot.Inputs, snapshot.Size, nil
}

// Version rests on the shard's zarr.json, which each run of the writer replaces.
func (r reader) Version(first, _ int) (source.Inputs, error) {
	return r.inputs.And(source.Shape(r.name, first)), nil
}

// Origin uses the time of the marker rather than of the attributes, so that it does
// not change when the pass that adds orbitals rewrites them.
func (r reader) Origin(row int) string {
	return fmt.Sprintf("%s\x00%d\x00%s\x00%d", r.dir, row, r.names.At(row), r.writtenAs.SourceTime().UnixNano())
}

func (r reader) Layout(int) (*calc.Layout, error) { return &r.layout.model, nil }
func (r reader) Layouts() ([]*calc.Layout, error) { return []*calc.Layout{&r.layout.model}, nil }

func (r reader) Scalars(row int) (top pyjson.Object, inputs source.Inputs, err error) {
	values, inputs, err := member{r.shard, row}.scalars()
	if err != nil {
		return nil, inputs, err
	}
	var mo, flags pyjson.Object
	for i, column := range r.layout.scalars {
		if values[i] == nil { // it was not downloaded
			continue
		}
		object, key := &top, column.Name
		if name, ok := strings.CutPrefix(key, calc.OrbitalFlagPrefix); ok {
			object, key = &flags, name
		} else if name, ok := strings.CutPrefix(key, calc.OrbitalPrefix); ok {
			object, key = &mo, name
		}
		*object = append(*object, pyjson.Member{Key: key, Value: values[i]})
	}
	if flags != nil || r.layout.hasOrbitals && r.absent == nil {
		mo = append(mo, pyjson.Member{Key: "flags", Value: flags})
	}
	if mo != nil {
		top = append(top, pyjson.Member{Key: "mo", Value: mo})
	}
	return top, inputs, nil
}

func (r reader) Values(name string, first, count int) (calc.Values, error) {
	if column := r.layout.columns[name]; column != nil {
		return r.values(column, first, count)
	}
	return calc.Values{}, nil
}

func (r reader) ColumnInputs(name string, _, _ int) (source.Inputs, error) {
	return r.columnInputs(r.layout.columns[name])
}

func (r reader) Has(row int, path string) (present bool, err error) {
	q, c := r.layout.quantities[path], member{r.shard, row}
	if q == nil {
		return false, nil
	}
	if q.present != nil {
		if present, err := q.present(c); !present || err != nil {
			return false, err
		}
	}
	if r.absent != nil {
		_, err = q.open(c)
	}
	return true, err
}

// Array tries the array before it asks whether it is present, because on a cold
// shard the array fetches what both need in fewer round trips.
func (r reader) Array(row int, path string) (calc.Array, error) {
	q, c := r.layout.quantities[path], member{r.shard, row}
	if q == nil {
		return calc.Array{}, calc.ErrAbsent
	}
	a, err := q.open(c)
	if q.present == nil {
		return a, err
	}
	if present, unknown := q.present(c); unknown != nil {
		return a, unknown
	} else if !present {
		return a, calc.ErrAbsent
	}
	return a, err
}

// Orbitals implements [calc.OrbitalReader].
func (r reader) Orbitals(row int, name string) (calc.Orbitals, error) {
	c := member{r.shard, row}
	if !r.layout.hasOrbitals {
		return calc.Orbitals{}, calc.ErrAbsent
	}
	spin := r.layout.spins[strings.Index("ab", name)]
	if rows, err := c.rows(spin.coefficients); err != nil {
		return calc.Orbitals{}, err
	} else if rows == 0 {
		return calc.Orbitals{}, calc.ErrAbsent
	}
	o, err := c.storedOrbitals(spin)
	if err != nil {
		return calc.Orbitals{}, r.unlessRewritten(err)
	}
	stored, err := c.checkedArray(o.array.DType(), []int64{o.orbitals, o.nbas}, o.inputs, o.read)
	return calc.Orbitals{Array: stored, Occupied: func() (int64, source.Inputs, error) {
		occupied, err := c.occupiedOrbitals(spin)
		return occupied.orbitals, occupied.inputs, r.unlessRewritten(err)
	}}, err
}

// npyHeaderSize is the size of the .npy header of any numeric array with up to two
// axes.
const npyHeaderSize = 128

// Sizes implements [calc.Measurer].
func (r reader) Sizes(path string, first, count int) ([]int64, error) {
	q := r.layout.quantities[path]
	if q == nil {
		return slices.Repeat([]int64{calc.Absent}, count), nil
	}
	sizes, err := q.sizes(members{r.shard, first, count})
	for i, size := range sizes {
		if size != calc.Absent {
			sizes[i] += npyHeaderSize
		}
	}
	return sizes, err
}

// Scan implements [calc.Scanner] for the quantities that are stored as they are served.
func (r reader) Scan(path string, first, count int, take func([]byte)) error {
	q := r.layout.quantities[path]
	if q == nil || q.field.array == nil {
		return errors.ErrUnsupported
	}
	s, err := members{r.shard, first, count}.span(q.field)
	if err != nil {
		return err
	}
	const batch = 1 << 14
	width := cmp.Or(int64(len(q.field.columns)), array.Count(s.array.Shape()[1:]))
	rowSize := width * int64(s.array.DType().Size)
	buffer := make([]byte, min(batch, s.count)*rowSize)
	for at, end := s.first, s.first+s.count; at < end && err == nil; at += batch {
		rows := buffer[:min(batch, end-at)*rowSize]
		if q.field.columns == nil {
			err = s.array.Read(rows, at*width)
		} else {
			err = r.gather(rows, s.array, q.field.columns, at)
		}
		if err == nil {
			take(rows)
		}
	}
	return r.unlessRewritten(err)
}
