package pack

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
)

// A Dataset is calculations to pack into one folder.
type Dataset struct {
	Path   string // below the tier
	Source string // for messages
	Len    int
	// Open describes calculation i. It is called concurrently, once to plan and
	// again to write, so that only the shards being written are held in memory.
	Open func(i int) (*Calculation, error)
	// Unordered lets the calculations be rearranged, so that those of one
	// template share shards.
	Unordered bool
}

// A Calculation is the share of one calculation in the arrays and attributes of a shard.
type Calculation struct {
	// Name is the one that it has in its source.
	Name     string
	Template *Template
	// Labels has a value for each of the template's Labels.
	Labels []pyjson.Raw
	// Rows has the number of rows in each of the template's Arrays.
	Rows []int64
	// Read fills dst from the calculation's rows of one of those arrays,
	// starting at the flat index first within them.
	Read func(array int, dst []byte, first int64) error
	// Version goes into the id of its shard, and so must stay as it is in every
	// release. It changes when the source is written again, and not when it moves.
	Version string
	// Inputs are all source files behind it.
	Inputs source.Inputs
	// Computed are files that the source has, and that a store computes rather than
	// holds. A shard is published only if it gives the same.
	Computed []ComputedFile
}

// A ComputedFile is one of [Calculation.Computed].
type ComputedFile struct {
	Path     string // in the calculation
	Location string // for messages
	// Read hands over the content.
	Read func(use func(content *io.SectionReader) error) error
}

// size returns the bytes of the calculation's arrays before compression.
func (c *Calculation) size() (size int64) {
	for i, a := range c.Template.Arrays {
		size += c.Rows[i] * a.RowLength() * int64(a.DType.Size)
	}
	return size
}

// keepsName reports whether the calculation's name follows from its id alone,
// as its name in the packed store will.
func (c *Calculation) keepsName() bool {
	var id string
	return json.Unmarshal([]byte(c.Labels[0]), &id) == nil && filename.Of(id) == c.Name
}

func (c *Calculation) labelSize() (size int64) {
	for _, label := range c.Labels {
		size += int64(len(label)) + 1
	}
	return size
}

// digest tells calculations apart, and versions of one.
func (c *Calculation) digest() uint64 {
	text := slices.Concat(c.Template.digest[:], array.Bytes(c.Rows))
	sum := sha256.Sum256(append(pyjson.Append(text, c.Labels), c.Version...))
	return binary.LittleEndian.Uint64(sum[:])
}

// A Template is all that the calculations of a shard must have in common.
type Template struct {
	// Shared are the attributes that describe the whole shard.
	Shared []pyjson.RawMember
	// Labels name the attributes that list a value for each calculation. They
	// start with [omol.LabelAttributes].
	Labels []string
	Arrays []omol.StoredArray

	digest [sha256.Size]byte
}

// Templates makes equal templates one. The zero value is ready, and it is safe
// for concurrent use.
type Templates struct{ byDigest sync.Map }

// Get returns the template that equals t. The order of t.Shared does not matter.
func (set *Templates) Get(t Template) *Template {
	sorted := slices.SortedFunc(slices.Values(t.Shared), func(a, b pyjson.RawMember) int { return cmp.Compare(a.Key, b.Key) })
	var text []byte
	for _, member := range sorted {
		text = fmt.Appendf(text, "%q:%s\n", member.Key, member.Value)
	}
	text = fmt.Appendf(text, "%q\n", t.Labels)
	for _, a := range t.Arrays {
		text = fmt.Appendf(text, "%q:%v\n", a.Name, a.DType)
	}
	t.Shared, t.digest = sorted, sha256.Sum256(text)
	known, _ := set.byDigest.LoadOrStore(t.digest, &t)
	return known.(*Template)
}
