package omol

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol/manifest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// This file shows a shard as it is stored, to those who write another.

// CountAttribute holds the number of calculations in a shard.
const CountAttribute = "n_calc"

// LabelAttributes list a text for each calculation, in every shard. The first is its id.
var LabelAttributes = []string{CalcID.Name, RelPath.Name, hfType.Name}

// A StoredArray is an array of a shard, other than one of offsets.
type StoredArray struct {
	Name  string
	DType npy.DType
	// RowShape is the shape without its first axis.
	RowShape []int64
	// Offsets names the array that says which rows each calculation has. If it is
	// empty, each has one.
	Offsets string
}

// RowLength returns the number of elements in a row.
func (a StoredArray) RowLength() int64 { return array.Count(a.RowShape) }

// storedArrays are in the order in which the layout has added them.
func (l *Layout) storedArrays() []*packed {
	return slices.DeleteFunc(slices.Clone(l.arrays), func(a *packed) bool { return a.offsets == nil && a.width == oneAxis })
}

func (a *packed) describe() StoredArray {
	stored := StoredArray{Name: a.name, DType: a.dtype}
	if a.width != oneAxis {
		stored.RowShape = []int64{int64(a.width)}
	}
	if a.offsets != nil {
		stored.Offsets = a.offsets.name
	}
	return stored
}

// ParseLayout returns the layout of a shard with these attributes.
func ParseLayout(attributes []byte) (*Layout, error) {
	var s schema
	if err := json.Unmarshal(attributes, &s); err != nil {
		return nil, err
	}
	return newLayout(&s, "")
}

// StoredArrays returns the arrays that a shard of the layout must have. The DType
// is zero where the schema allows several.
func (l *Layout) StoredArrays() (arrays []StoredArray) {
	for _, a := range l.storedArrays() {
		arrays = append(arrays, a.describe())
	}
	return arrays
}

// A StoredShard gives access to a shard's arrays by their position in Arrays.
type StoredShard struct {
	Arrays []StoredArray
	// Attributes are all of the shard's, known or not.
	Attributes []pyjson.RawMember
	// Others name the folders and files in the shard that are no part of its layout.
	Others []string
	// Version changes when the shard is written again, and not when it is moved
	// or is copied with its times, even by a tool that keeps only whole seconds.
	Version string

	shard  *Shard
	arrays []*packed
}

// Stored opens all of the shard's arrays.
func (s *Shard) Stored() (*StoredShard, error) {
	stored := &StoredShard{shard: s, arrays: s.Layout.storedArrays(), Version: fmt.Sprint(s.name, " ", s.writtenAs.SourceTime().Unix(), " ", s.inputs.SourceTime().Unix())}
	stored.Arrays = make([]StoredArray, len(stored.arrays))
	err := parallel.Do(stored.readAttributes, stored.findOthers, func() error {
		return parallel.For(len(stored.arrays), parallel.IO, stored.openArray)
	})
	return stored, s.UnlessRewritten(err)
}

func (s *StoredShard) openArray(i int) error {
	want := s.arrays[i]
	a, err := s.shard.open(want)
	if err != nil {
		return err
	}
	s.Arrays[i] = want.describe()
	s.Arrays[i].DType = a.DType()
	if want.offsets != nil {
		_, err = s.shard.offsets(want)
	}
	return err
}

func (s *StoredShard) readAttributes() error {
	text, err := s.shard.readAttributes()
	if err != nil {
		return err
	}
	if _, _, err := s.shard.parseLabels(text); err != nil {
		return err
	}
	group, err := pyjson.Parse(text)
	var members []pyjson.RawMember
	if err == nil {
		members, err = group.Members()
	}
	if i := slices.IndexFunc(members, func(m pyjson.RawMember) bool { return m.Key == "attributes" }); i >= 0 {
		s.Attributes, err = members[i].Value.Members()
	}
	if err != nil {
		return s.shard.Damaged(metadataName, "%v", err)
	}
	return nil
}

func (s *StoredShard) findOthers() error {
	entries, err := s.shard.dir.List()
	for _, e := range entries {
		isKnown := e.Name == metadataName || e.Name == manifest.ChecksumsName ||
			slices.ContainsFunc(s.shard.Layout.arrays, func(a *packed) bool { return a.name == e.Name })
		if !isKnown && (!source.IsLitter(e.Name) || e.IsDir && source.MayBeZarrMember(e.Name)) {
			s.Others = append(s.Others, e.Name)
		}
	}
	return err
}

// Inputs returns all source files behind a calculation.
func (s *StoredShard) Inputs(row int) (source.Inputs, error) {
	c, inputs := Calc{s.shard, row}, s.shard.inputs
	for _, a := range s.arrays {
		files, err := c.storedInputs(a)
		if err != nil {
			return inputs, s.shard.UnlessRewritten(err)
		}
		inputs = inputs.And(files)
	}
	return inputs, nil
}

func (c Calc) storedInputs(a *packed) (source.Inputs, error) {
	if a.offsets == nil {
		table, err := c.Shard.open(a)
		if err != nil {
			return source.Inputs{}, err
		}
		return table.inputsOf(int64(c.Row*a.width), int64(a.width))
	}
	s, err := c.span(Field{array: a})
	if err != nil {
		return source.Inputs{}, err
	}
	return s.files()
}

// Rows returns how many rows a calculation has in each array. It refuses one
// whose matrices cannot be served, so that no new store inherits the damage.
func (s *StoredShard) Rows(row int) ([]int64, error) {
	c, rows := Calc{s.shard, row}, make([]int64, len(s.arrays))
	for i, a := range s.arrays {
		if rows[i] = 1; a.offsets == nil {
			continue
		}
		var err error
		if rows[i], err = c.Rows(Field{array: a}); err != nil {
			return nil, err
		}
		for _, spin := range s.shard.Layout.Spins {
			if rows[i] > 0 && a == spin.Fock.array {
				_, err = c.Fock(spin)
			} else if rows[i] > 0 && a == spin.Coefficients.array {
				_, err = c.OccupiedOrbitals(spin)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Reader returns a function that fills dst from a calculation's rows of an
// array, starting at the flat index first within them. It does not keep the
// attributes in memory.
func (s *StoredShard) Reader(row int) func(array int, dst []byte, first int64) error {
	c, arrays := Calc{s.shard, row}, s.arrays
	return func(array int, dst []byte, first int64) error {
		return c.Shard.UnlessRewritten(c.readStored(arrays[array], dst, first))
	}
}

func (c Calc) readStored(a *packed, dst []byte, first int64) error {
	if a.offsets == nil {
		table, err := c.Shard.open(a)
		if err != nil {
			return err
		}
		return table.Read(dst, int64(c.Row*a.width)+first)
	}
	s, err := c.span(Field{array: a})
	if err != nil {
		return err
	}
	return s.array.Read(dst, s.first*s.rowWidth()+first)
}

// IsSchemaAttribute reports whether an attribute describes a whole shard
// whatever its length, as a list of columns does.
func IsSchemaAttribute(name string) bool {
	return name == "shells" || strings.HasSuffix(name, "_cols") || strings.HasSuffix(name, "_names")
}
