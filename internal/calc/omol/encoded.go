package omol

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/npy"
)

// An Encoder converts calculations from any source into the form in which a packed
// shard stores them. It is safe for concurrent use.
type Encoder struct {
	Log *omission.Log
	// RoundFock rounds Fock matrices to whole micro-Hartree.
	RoundFock bool

	templates templates
	rebuilt   sync.Map // caches templateOf: a *Template for each set of attributes and types
	leftOut   sync.Map // the names of unknown arrays that were already reported
}

// ErrNotFormat1 is wrapped by the reason why pack format 1 cannot hold a calculation.
var ErrNotFormat1 = errors.New("pack format 1 cannot hold it")

// Encode encodes a calculation with the given quantities. dataset is the path below
// the tier that it will have in the packed store.
//
// Encode reads no matrix, so it chooses pack format 1 whenever the types and shapes
// allow it. [Encoded.Read] then fails with [ErrNotFormat1] if the numbers turn out
// not to fit. For the same reason a result in format 2 is good only for planning:
// write the result of [Encoder.EncodeGeneral] instead.
func (e *Encoder) Encode(c calc.Calc, quantities []calc.Quantity, dataset string) (*Encoded, error) {
	if stored, ok := c.Shard.Reader.(reader); ok {
		return e.copyOf(member{stored.shard, c.Row})
	}
	encoded, err := e.rebuild(c, quantities)
	if errors.Is(err, ErrNotFormat1) {
		return e.encodeGeneral(c, quantities, dataset, err, func(npy.Array) (compaction, error) { return compaction{}, nil })
	}
	return encoded, err
}

// An Encoded is what one calculation adds to the arrays and attributes of a shard.
type Encoded struct {
	Template *Template
	// Labels has the calculation's value for each attribute that lists one value per
	// calculation. The first label is its id.
	Labels []pyjson.Raw
	// Rows has the number of rows in each of the template's Arrays.
	Rows []int64
	// Read fills dst from the calculation's rows of one of those arrays,
	// starting at the flat index first within them.
	Read func(array int, dst []byte, first int64) error
	// Stamp is the [calc.Stamp.Text].
	Stamp string
	// Inputs are all source files behind it.
	Inputs source.Inputs
	// IsLoose is false if the calculation is copied from a shard of OMol25's schema,
	// and true if it was encoded from the model.
	IsLoose bool
	// WhyGeneral is the reason for using pack format 2, or nil in format 1.
	WhyGeneral error
}

// Size returns the bytes of the calculation's arrays before compression.
func (c *Encoded) Size() (size int64) {
	for i, a := range c.Template.Arrays {
		size += c.Rows[i] * a.RowLength() * int64(a.DType.Size)
	}
	return size
}

// LabelSize returns the number of bytes that the calculation adds to the attributes.
func (c *Encoded) LabelSize() (size int64) {
	for _, label := range c.Labels {
		size += int64(len(label)) + 1
	}
	return size
}

// ID returns the calculation's id.
func (c *Encoded) ID() (id string) {
	_ = json.Unmarshal([]byte(c.Labels[0]), &id) // an id is always a JSON string
	return id
}

// Digest identifies one version of one calculation. It goes into the id of a shard,
// so the way that it is computed must never change.
func (c *Encoded) Digest() uint64 {
	text := slices.Concat(c.Template.digest[:], array.Bytes(c.Rows))
	sum := sha256.Sum256(append(pyjson.Append(text, c.Labels), c.Stamp...))
	return binary.LittleEndian.Uint64(sum[:])
}

// A Template describes the arrays and attributes that all calculations of a shard
// must have in common. An [Encoder] returns the same pointer for equal templates.
type Template struct {
	Format int
	Arrays []StoredArray

	shared []pyjson.RawMember // the attributes that describe the whole shard
	labels []string           // the names of those that list a value for each calculation
	digest [sha256.Size]byte
}

// A StoredArray describes an array of a shard. Arrays of offsets have no StoredArray
// of their own.
type StoredArray struct {
	Name  string
	DType npy.DType
	// RowShape is the shape without its first axis.
	RowShape []int64
	// Offsets names the array that says which rows belong to each calculation. If it
	// is empty, each calculation has one row.
	Offsets string
	Shuffle blosc.Shuffle
}

// RowLength returns the number of elements in a row.
func (a StoredArray) RowLength() int64 { return array.Count(a.RowShape) }

// countAttribute holds the number of calculations in a shard.
const countAttribute = "n_calc"

// Group returns the zarr.json of a shard with these calculations. id is the shard's
// id in the manifest.
func (t *Template) Group(id string, calcs []*Encoded) []byte {
	mark, _ := json.Marshal(manifest.Mark{Format: t.Format, ID: id}) // it holds a number and a string
	attributes := pyjson.Object{{Key: manifest.MarkAttribute, Value: pyjson.Raw(mark)}, {Key: countAttribute, Value: len(calcs)}}
	for _, m := range t.shared {
		attributes = append(attributes, pyjson.Member{Key: m.Key, Value: m.Value})
	}
	for k, name := range t.labels {
		values := make([]pyjson.Raw, len(calcs))
		for i, c := range calcs {
			values[i] = c.Labels[k]
		}
		attributes = append(attributes, pyjson.Member{Key: name, Value: values})
	}
	return zarrwrite.Group(attributes)
}

// templates interns templates, so that equal ones are the same pointer.
type templates struct{ byDigest sync.Map }

// get returns the template that equals t. The order of t.shared does not matter.
func (set *templates) get(t Template) *Template {
	sorted := slices.SortedFunc(slices.Values(t.shared), func(a, b pyjson.RawMember) int { return cmp.Compare(a.Key, b.Key) })
	var text []byte
	for _, m := range sorted {
		text = fmt.Appendf(text, "%q:%s\n", m.Key, m.Value)
	}
	text = fmt.Appendf(text, "%q\n", t.labels)
	for _, a := range t.Arrays {
		text = fmt.Appendf(text, "%q:%v\n", a.Name, a.DType)
	}
	t.shared, t.digest = sorted, sha256.Sum256(text)
	known, _ := set.byDigest.LoadOrStore(t.digest, &t)
	return known.(*Template)
}

func rawOf(value any) pyjson.Raw { return pyjson.Raw(pyjson.Append(nil, value)) }

func rawMembers(object pyjson.Object) (members []pyjson.RawMember) {
	for _, m := range object {
		members = append(members, pyjson.RawMember{Key: m.Key, Value: rawOf(m.Value)})
	}
	return members
}

// contents are the scalars and the opened arrays of a calculation that is being
// encoded.
type contents struct {
	calc.Calc
	layout  *calc.Layout
	scalars pyjson.Object
	arrays  map[string]calc.Array // by path
	stamp   calc.Stamp
	inputs  source.Inputs
}

func (e *Encoder) openContents(c calc.Calc, quantities []calc.Quantity) (all *contents, err error) {
	all = &contents{Calc: c, arrays: make(map[string]calc.Array)}
	if all.layout, err = c.Layout(); err != nil {
		return nil, err
	}
	if all.scalars, all.inputs, err = c.Shard.Scalars(c.Row); err != nil {
		return nil, err
	}
	for _, q := range quantities {
		switch a, err := c.Array(q.Path); {
		case err == nil:
			if e.RoundFock && isFock(q) {
				a.Array = mapped(a.Array, roundToMicroHartree)
			}
			all.arrays[q.Path], all.inputs = a, all.inputs.And(a.Inputs)
		case !errors.Is(err, calc.ErrAbsent):
			return nil, err
		}
	}
	all.stamp.Text = fmt.Sprint(all.inputs.Portable())
	if stamper, ok := c.Shard.Reader.(calc.Stamper); ok {
		all.stamp, err = stamper.Stamp(c.Row)
	}
	if e.RoundFock {
		all.stamp.Text += " rounded"
	}
	return all, err
}
