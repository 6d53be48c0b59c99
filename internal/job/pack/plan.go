package pack

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/source"
)

// The bounds on Options.ShardSize, and its usual value.
const (
	MinShardSize     = 1 << 10
	DefaultShardSize = 1 << 30
	MaxShardSize     = 64 << 30
)

// A reader has to parse all of a shard's attributes to find one calculation. These limits
// keep that quick, and may end a shard before it reaches ShardSize.
const (
	maxShardCalculations = 1 << 14
	maxShardLabelSize    = 16 << 20
)

// A shard is the plan of one shard to write.
type shard struct {
	manifest.Shard
	dataset         Dataset
	template        *omol.Template
	members         []int    // positions in the dataset
	digests         []uint64 // of the members
	size, labelSize int64
	inputs          source.Inputs
}

// A summary is what planning keeps of a calculation.
type summary struct {
	position        int
	layout          *calc.Layout
	template        *omol.Template
	size, labelSize int64
	digest          uint64
	inputs          source.Inputs
	isLoose         bool
}

func (c *calculation) summary(position int) summary {
	return summary{position, c.layout, c.Template, c.Size(), c.LabelSize(), c.Digest(), c.Inputs, c.IsLoose}
}

// planShards cuts the datasets into shards. The cuts depend only on the
// calculations and on shardSize, so every part and every rerun makes the same.
func planShards(datasets []Dataset, shardSize int64, e *encoder) ([]*shard, error) {
	if err := checkPaths(datasets); err != nil {
		return nil, err
	}
	var total int64
	for _, d := range datasets {
		total += int64(d.Listing.Len())
	}
	bar := progress.New("planning", "calculations", total)
	defer bar.Finish()
	var shards []*shard
	for _, d := range datasets {
		summaries, err := e.summarise(d, bar)
		if err != nil {
			return nil, err
		}
		d.union = unionOf(summaries)
		if err := e.reviseNulls(d, summaries); err != nil {
			return nil, err
		}
		if len(summaries) > 0 && summaries[0].isLoose {
			groupByTemplate(summaries)
		}
		shards = append(shards, cut(d, summaries, shardSize)...)
	}
	return shards, nil
}

// summarise opens every calculation of a dataset, and counts it on bar.
func (e *encoder) summarise(d Dataset, bar *progress.Bar) ([]summary, error) {
	summaries := make([]summary, d.Listing.Len())
	var renamed sync.Once
	return summaries, openEach(len(summaries), func(i int) (*calculation, error) { return e.open(d, i) }, func(i int, c *calculation) {
		summaries[i] = c.summary(i)
		if filename.Of(c.ID()) != c.name {
			renamed.Do(func() {
				e.Log.Warn("some names will change, since a store names its calculations by their ids and numbers duplicates itself", "dataset", d.Path, "example", c.name)
			})
		}
		bar.Add(1)
	})
}

// unionOf returns the union of the calculations' layouts.
func unionOf(summaries []summary) *calc.Layout {
	var layouts []*calc.Layout
	seen := make(map[*calc.Layout]bool)
	for _, s := range summaries {
		if !seen[s.layout] {
			seen[s.layout], layouts = true, append(layouts, s.layout)
		}
	}
	return calc.Union(layouts)
}

// reviseNulls summarises again the calculations that turn out to have a [Dataset.typedNull].
// They are rare, so this costs less than finding the types of all columns first.
func (e *encoder) reviseNulls(d Dataset, summaries []summary) error {
	var positions []int
	for i, s := range summaries {
		if d.typedNull(s.layout) != nil {
			positions = append(positions, i)
		}
	}
	return openEach(len(positions), func(k int) (*calculation, error) { return e.open(d, positions[k]) }, func(k int, c *calculation) {
		summaries[positions[k]] = c.summary(positions[k])
	})
}

// checkPaths refuses datasets that a store would not list.
func checkPaths(datasets []Dataset) error {
	for _, d := range datasets {
		if !utf8.ValidString(d.Path) {
			return fmt.Errorf("the name of the dataset %q is not UTF-8, which a manifest needs; rename it", d.Path)
		}
		for name := range strings.SplitSeq(d.Path, "/") {
			if source.IsLitter(name) || strings.HasSuffix(name, ".zarr") {
				return fmt.Errorf("a store cannot have a dataset named %q; rename it", name)
			}
		}
	}
	return nil
}

// openEach opens count calculations in parallel, and passes each to take. Each goroutine
// gets consecutive calculations, since neighbours come from one source shard and would
// otherwise wait for the same files.
func openEach(count int, open func(i int) (*calculation, error), take func(i int, c *calculation)) error {
	stretch := min(count/parallel.IO+1, 256)
	return parallel.For((count+stretch-1)/stretch, parallel.IO, func(k int) error {
		for i := k * stretch; i < min((k+1)*stretch, count); i++ {
			c, err := open(i)
			if err != nil {
				return err
			}
			take(i, c)
		}
		return nil
	})
}

// groupByTemplate sorts calculations with the same template together, since a shard can
// hold only one template. It is for loose calculations, which have no stored order worth
// keeping.
func groupByTemplate(summaries []summary) {
	first := make(map[*omol.Template]int)
	for _, s := range slices.Backward(summaries) {
		first[s.template] = s.position
	}
	slices.SortStableFunc(summaries, func(a, b summary) int { return first[a.template] - first[b.template] })
}

// cut splits the calculations of a dataset into shards, in order, and names them.
func cut(d Dataset, summaries []summary, shardSize int64) []*shard {
	var (
		shards []*shard
		last   *shard
	)
	for _, c := range summaries {
		if last == nil || last.template != c.template || last.size+c.size > shardSize ||
			len(last.members) == maxShardCalculations || last.labelSize+c.labelSize > maxShardLabelSize {
			last = &shard{dataset: d, template: c.template}
			shards = append(shards, last)
		}
		last.members, last.digests = append(last.members, c.position), append(last.digests, c.digest)
		last.size, last.labelSize, last.inputs = last.size+c.size, last.labelSize+c.labelSize, last.inputs.And(c.inputs)
	}
	digits := max(len(strconv.Itoa(len(shards)-1)), 4) // readers sort shards by name
	for i, s := range shards {
		sum := sha256.Sum256(array.Bytes(s.digests))
		s.Shard = manifest.Shard{
			Path:         path.Join(d.Path, fmt.Sprintf("shard_%0*d_00.zarr", digits, i)),
			Calculations: len(s.members),
			ID:           hex.EncodeToString(sum[:16]),
		}
	}
	return shards
}

// share deals the shards to the parts in turn, the largest first, and returns
// those of one part.
func share(shards []*shard, part parallel.Part) []*shard {
	bySize := slices.SortedStableFunc(slices.Values(shards), func(a, b *shard) int { return cmp.Compare(b.size, a.size) })
	var own []*shard
	for i := part.Index; i < len(bySize); i += part.Count {
		own = append(own, bySize[i])
	}
	return own
}

// maxInodes counts the files and folders of a store of these shards. It is
// exact unless an array is empty, and so has no chunk pack.
func maxInodes(shards []*shard) int64 {
	inodes := int64(3) // the store, its tier and its manifest
	datasets := map[string]bool{".": true}
	for _, s := range shards {
		for dir := path.Dir(s.Path); !datasets[dir]; dir = path.Dir(dir) {
			inodes, datasets[dir] = inodes+1, true
		}
		inodes += 3 // the shard, its attributes and its checksums
		offsets := map[string]bool{"": true}
		for _, a := range s.template.Arrays {
			inodes += 4 + int64(len(a.RowShape)) // the array, its metadata, c, and a level for each axis
			if !offsets[a.Offsets] {
				inodes, offsets[a.Offsets] = inodes+4, true
			}
		}
	}
	return inodes
}
