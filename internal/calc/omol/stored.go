package omol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/internal/source"
)

// This file encodes a calculation of a store by copying its stored numbers.

// labelAttributes list a text for each calculation, in every shard of OMol25's schema.
var labelAttributes = []string{calc.CalcID.Name, calc.RelPath.Name, calc.HFType.Name}

// storedArrays returns the layout's arrays other than offsets, in the order in which
// they were added.
func (l *layout) storedArrays() []*arraySpec {
	return slices.DeleteFunc(slices.Clone(l.arrays), func(a *arraySpec) bool { return a.offsets == nil && a.width == oneAxis })
}

func (a *arraySpec) describe() StoredArray {
	// These are the choices of the reference writer. The small integers of a Fock
	// matrix have many equal bits, and orbital coefficients hardly compress.
	stored := StoredArray{Name: a.name, DType: a.dtype, Shuffle: blosc.ByteShuffle}
	if strings.HasPrefix(a.name, "fock_") {
		stored.Shuffle = blosc.BitShuffle
	} else if strings.HasPrefix(a.name, "cmo_") {
		stored.Shuffle = zarrwrite.Uncompressed
	}
	if a.width != oneAxis {
		stored.RowShape = []int64{int64(a.width)}
	}
	if a.offsets != nil {
		stored.Offsets = a.offsets.name
	}
	return stored
}

// describeArrays returns the arrays that a shard of the layout must have. The DType
// is zero where the schema allows several.
func (l *layout) describeArrays() (arrays []StoredArray) {
	for _, a := range l.storedArrays() {
		arrays = append(arrays, a.describe())
	}
	return arrays
}

// A storedShard is a source shard that an [Encoder] copies calculations from.
type storedShard struct {
	shard     *shard
	arrays    []*arraySpec
	described []StoredArray
	// attributes has all the shard's attributes, including unknown ones.
	attributes []pyjson.RawMember
	// others name the folders and files in the shard that are no part of its layout.
	others   []string
	template *Template
	labels   [][]pyjson.Raw // by the template's labels, then by row
}

// stamp is the [calc.Stamp.Text] of a calculation.
func (s *shard) stamp(row int) string {
	return fmt.Sprint(s.name, " ", s.writtenAs.SourceTime().Unix(), " ", s.inputs.SourceTime().Unix(), " ", row)
}

// copyOf encodes a calculation as it is stored.
func (e *Encoder) copyOf(c member) (*Encoded, error) {
	from, err := cache.Value(c.shard.Cache(), cache.Key{Owner: c.shard.owner, Part: copiedPart}, func() (*storedShard, int, error) { return e.openStored(c.shard) })
	if err != nil {
		return nil, err
	}
	arrays := from.arrays // the function below must not keep the attributes in memory
	encoded := &Encoded{Template: from.template, Stamp: c.shard.stamp(c.row), Read: func(array int, dst []byte, first int64) error {
		return c.shard.unlessRewritten(c.readStored(arrays[array], dst, first))
	}}
	for _, values := range from.labels {
		// Without the copy, one label would keep all its shard's attributes in memory.
		encoded.Labels = append(encoded.Labels, pyjson.Raw(strings.Clone(string(values[c.row]))))
	}
	if encoded.Rows, err = from.rowsOf(c.row); err != nil {
		return nil, err
	}
	encoded.Inputs, err = from.inputsOf(c.row)
	return encoded, err
}

// openStored opens all of a shard's arrays.
func (e *Encoder) openStored(s *shard) (stored *storedShard, size int, err error) {
	stored = &storedShard{shard: s, arrays: s.layout.storedArrays()}
	stored.described = make([]StoredArray, len(stored.arrays))
	err = s.unlessRewritten(parallel.Do(stored.readAttributes, stored.findOthers, func() error {
		return parallel.For(len(stored.arrays), parallel.IO, stored.openArray)
	}))
	for i := 0; i < len(stored.others) && err == nil; i++ {
		name := stored.others[i]
		if _, isKnown := e.leftOut.Load(name); !isKnown {
			err = e.Log.LeaveOut("such arrays and files", fmt.Errorf("%s: packing %q is an %w, since nothing says which calculation its rows belong to", s.dir, name, errors.ErrUnsupported))
		}
		if err == nil {
			e.leftOut.Store(name, true)
		}
	}
	if err != nil {
		return nil, 0, err
	}
	size, err = stored.groupAttributes(&e.templates)
	const arraySize = 128
	return stored, size + arraySize*len(stored.arrays), err
}

// groupAttributes splits the attributes into labels and shared ones, and returns
// their size in memory. An unknown attribute counts as a label if it is a list with
// a value for each calculation.
func (s *storedShard) groupAttributes(known *templates) (size int, err error) {
	t, lists := Template{Format: 1, Arrays: s.described}, make(map[string][]pyjson.Raw)
	for _, m := range s.attributes {
		size += len(m.Value)
		isSchema := m.Key == "shells" || strings.HasSuffix(m.Key, "_cols") || strings.HasSuffix(m.Key, "_names")
		switch values, isList := m.Value.Elements(); {
		case m.Key == countAttribute || m.Key == manifest.MarkAttribute:
		case isList && len(values) == s.shard.Len() && !isSchema:
			const stringSize = 16
			lists[m.Key], size = values, size+stringSize*len(values)
			if !slices.Contains(labelAttributes, m.Key) {
				t.labels = append(t.labels, m.Key)
			}
		default:
			t.shared = append(t.shared, pyjson.RawMember{Key: m.Key, Value: pyjson.Raw(strings.Clone(string(m.Value)))})
		}
	}
	slices.Sort(t.labels)
	t.labels = slices.Concat(labelAttributes, t.labels)
	s.template = known.get(t)
	for _, name := range t.labels {
		if lists[name] == nil { // encoding/json ignores case, so it accepted a key in another case
			return 0, s.shard.damaged(metadataName, "has no attribute %s", name)
		}
		s.labels = append(s.labels, lists[name])
	}
	return size, nil
}

func (s *storedShard) openArray(i int) error {
	want := s.arrays[i]
	a, err := s.shard.open(want)
	if err != nil {
		return err
	}
	s.described[i] = want.describe()
	s.described[i].DType = a.DType()
	if want.offsets != nil {
		_, err = s.shard.offsets(want)
	}
	return err
}

func (s *storedShard) readAttributes() error {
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
		s.attributes, err = members[i].Value.Members()
	}
	if err != nil {
		return s.shard.damaged(metadataName, "%v", err)
	}
	return nil
}

func (s *storedShard) findOthers() error {
	entries, err := s.shard.dir.List()
	for _, e := range entries {
		isKnown := e.Name == metadataName || e.Name == manifest.ChecksumsName ||
			slices.ContainsFunc(s.shard.layout.arrays, func(a *arraySpec) bool { return a.name == e.Name })
		if !isKnown && (!source.IsLitter(e.Name) || e.IsDir && source.MayBeZarrMember(e.Name)) {
			s.others = append(s.others, e.Name)
		}
	}
	return err
}

// inputsOf returns all source files behind a calculation.
func (s *storedShard) inputsOf(row int) (source.Inputs, error) {
	c, inputs := member{s.shard, row}, s.shard.inputs
	for _, a := range s.arrays {
		files, err := c.storedInputs(a)
		if err != nil {
			return inputs, s.shard.unlessRewritten(err)
		}
		inputs = inputs.And(files)
	}
	return inputs, nil
}

func (c member) storedInputs(a *arraySpec) (source.Inputs, error) {
	if a.offsets == nil {
		table, err := c.shard.open(a)
		if err != nil {
			return source.Inputs{}, err
		}
		return table.inputsOf(int64(c.row*a.width), int64(a.width))
	}
	s, err := c.span(field{array: a})
	if err != nil {
		return source.Inputs{}, err
	}
	return s.files()
}

// rowsOf returns how many rows a calculation has in each array. It refuses one
// whose matrices cannot be served, so that no new store inherits the damage.
func (s *storedShard) rowsOf(row int) ([]int64, error) {
	c, rows := member{s.shard, row}, make([]int64, len(s.arrays))
	for i, a := range s.arrays {
		rows[i] = 1
		if a.offsets == nil {
			continue
		}
		var err error
		if rows[i], err = c.rows(field{array: a}); err != nil {
			return nil, err
		}
		for _, spin := range s.shard.layout.spins {
			if rows[i] > 0 && a == spin.fock.array {
				_, err = c.fock(spin)
			} else if rows[i] > 0 && a == spin.coefficients.array {
				_, err = c.transposed(c.occupiedOrbitals(spin))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (c member) readStored(a *arraySpec, dst []byte, first int64) error {
	if a.offsets == nil {
		table, err := c.shard.open(a)
		if err != nil {
			return err
		}
		return table.Read(dst, int64(c.row*a.width)+first)
	}
	s, err := c.span(field{array: a})
	if err != nil {
		return err
	}
	return s.array.Read(dst, s.first*s.rowWidth()+first)
}
