package acts

import (
	"cmp"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/arrays"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/npy"
)

// batchGrafts returns the batches of each model. Where they would lack examples, it
// returns a folder that fails instead.
func (s *state) batchGrafts(modTime time.Time) (grafts []tree.Graft) {
	var taken []string
	for _, m := range s.models {
		taken = append(taken, m.key)
		if m.refusal != nil {
			grafts = append(grafts, failingFolder("batches/"+m.key, modTime, m.refusal))
		} else if m.batches != nil {
			grafts = append(grafts, m.batches.Grafts...)
		}
	}
	for _, h := range s.holes {
		if at := cmp.Or(h.model, h.path()); h.refusal != nil && !filename.OverlapsAny(taken, at) {
			taken, grafts = append(taken, at), append(grafts, failingFolder("batches/"+at, modTime, h.refusal))
		}
	}
	return grafts
}

// table returns the model's concatenated arrays, in forms that are fast for reading
// scattered rows. members is the inputs that identify the set of shards.
func (m *model) table(members source.Inputs) batches.Table {
	first := m.shards[0]
	c := first.dir.Cache()
	table := batches.Table{Name: m.key, Source: first.dir, Inputs: members, IsUnchunked: true}
	for _, s := range m.shards {
		table.Inputs = table.Inputs.And(s.acts.Inputs())
	}
	add := func(name string, partOf func(*shard) part) {
		joined := concatenateEach(m.shards, partOf)
		table.Members = append(table.Members, batches.MemberOf(strings.TrimSuffix(name, ".npy"), inBlocks(c, joined), joined.inputs.And(members)))
	}
	ends, examples := make([]int64, len(m.shards)), int64(0)
	for i, s := range m.shards {
		examples += s.examples()
		ends[i] = examples
	}
	for layer := range first.layers() {
		table.Members = append(table.Members, arrays.Member{
			Name: strconv.FormatInt(layer, 10), Shape: []int64{examples, first.width()},
			Open: func() (npy.Array, source.Inputs, error) { return m.gatherable(layer, ends), table.Inputs, nil },
		})
	}
	add(labelsName, func(s *shard) part { return whole(s.labels) })
	add(idsName, func(s *shard) part { return whole(s.ids) })
	return table
}

// inBlocks wraps an array so that it is read and cached in blocks of rows. That
// helps if a single row is tiny, or is spread over the file.
func inBlocks(c *cache.Cache, a npy.Array) npy.Array {
	const blockSize = 256 << 10
	size, width := int64(a.DType().Size), max(array.Count(a.Shape()[1:]), 1)
	owner, length, total := cache.NewOwner(), max(blockSize/(width*size), 1)*width, array.Count(a.Shape())
	return array.New(a.DType(), a.Shape(), func(dst []byte, first int64) error {
		return array.Rows(dst, first, length, int(size), func(part []byte, index, skip int64) error {
			block, err := c.Bytes(cache.Key{Owner: owner, Part: index}, int(min(length, total-index*length)*size), func(dst []byte) error {
				return a.Read(dst, index*length)
			})
			if err != nil {
				return err
			}
			defer block.Release()
			copy(part, block.Bytes()[skip*size:])
			return nil
		})
	})
}

// A gatherableLayer is a concatenated layer that is an [array.Gatherer].
type gatherableLayer struct {
	npy.Array
	cache  *cache.Cache
	stored []npy.Array // by shard
	ends   []int64     // of each shard's rows
}

func (m *model) gatherable(layer int64, ends []int64) *gatherableLayer {
	joined := concatenateEach(m.shards, func(s *shard) part { return s.layer(layer) })
	l := &gatherableLayer{Array: joined, cache: m.shards[0].dir.Cache(), ends: ends}
	for _, s := range m.shards {
		stored := s.acts.Slice(layer)
		if s.acts.Fortran {
			stored = inBlocks(l.cache, stored)
		}
		l.stored = append(l.stored, stored)
	}
	return l
}

// Gather reads the rows in the order of the files, a few at a time, so that they are
// still in the processor's cache when they are converted to float32.
func (l *gatherableLayer) Gather(dst []byte, rows []int64) error {
	const groupSize = 512 << 10 // in bytes of float32
	type group struct {
		shard     int
		positions []int // in rows
	}
	workers := l.cache.Work.Workers()
	if l.cache.Work.IsSlow() {
		workers = parallel.IO
	}
	limit := max(min(groupSize/(len(dst)/len(rows)), (len(rows)+workers-1)/workers), 1)
	var groups []group
	for order := array.InStoredOrder(rows); len(order) > 0; {
		shard := sort.Search(len(l.ends), func(i int) bool { return l.ends[i] > rows[order[0]] })
		count := sort.Search(min(len(order), limit), func(k int) bool { return rows[order[k]] >= l.ends[shard] })
		groups, order = append(groups, group{shard, order[:count]}), order[count:]
	}
	return parallel.For(len(groups), workers, func(i int) error { return l.gatherFrom(groups[i].shard, dst, rows, groups[i].positions) })
}

// gatherFrom fills some positions of dst, whose rows all lie in one shard.
func (l *gatherableLayer) gatherFrom(shard int, dst []byte, rows []int64, positions []int) error {
	stored := l.stored[shard]
	start, width := l.ends[shard]-stored.Shape()[0], int(stored.Shape()[1])
	rowSize, own := width*stored.DType().Size, make([]int64, len(positions))
	for k, position := range positions {
		own[k] = rows[position] - start
	}
	scratch, err := l.cache.Scratch(len(own) * rowSize)
	if err != nil {
		return err
	}
	defer scratch.Release()
	if err := array.Gather(l.cache, stored, scratch.Bytes(), own); err != nil {
		return err
	}
	for k, position := range positions {
		convertFinite(array.As[float32](dst)[position*width:][:width], scratch.Bytes()[k*rowSize:][:rowSize], stored.DType())
	}
	return nil
}
