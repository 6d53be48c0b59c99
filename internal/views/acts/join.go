package acts

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// A part is one shard's share of a concatenated array.
type part struct {
	npy.Array
	inputs source.Inputs
	// scattered is set if any range of rows takes one read for each column.
	scattered bool
}

func (p part) file(c *cache.Cache) views.File {
	file := tree.ArrayFile(c, p.Array, p.inputs)
	if p.scattered {
		file.UseFewBands()
	}
	return file
}

// concatenateEach joins one part of each shard.
func concatenateEach(shards []*shard, partOf func(*shard) part) part {
	parts := make([]part, len(shards))
	for i, s := range shards {
		parts[i] = partOf(s)
	}
	return concatenate(parts)
}

// concatenate joins parts along their first axis.
func concatenate(parts []part) (joined part) {
	dtype, shape := parts[0].DType(), slices.Clone(parts[0].Shape())
	shape[0] = 0
	ends := make([]int64, len(parts)) // as flat indexes
	for i, p := range parts {
		shape[0] += p.Shape()[0]
		ends[i] = array.Count(shape)
		joined.inputs, joined.scattered = joined.inputs.And(p.inputs), joined.scattered || p.scattered
	}
	joined.Array = array.New(dtype, shape, func(dst []byte, first int64) error {
		for len(dst) > 0 {
			i := sort.Search(len(ends), func(i int) bool { return ends[i] > first })
			count := min(ends[i]-first, int64(len(dst)/dtype.Size))
			size, start := count*int64(dtype.Size), ends[i]-array.Count(parts[i].Shape())
			if err := parts[i].Read(dst[:size], first-start); err != nil {
				return err
			}
			dst, first = dst[size:], first+count
		}
		return nil
	})
	return joined
}

// checkJoinable returns an error if the model's shards cannot be concatenated. A
// dataset's key may contain slashes, so any hole below the model's folder may be one
// of its shards.
func (m *model) checkJoinable(holes []hole) error {
	for _, h := range holes {
		switch {
		case !filename.IsWithin(h.path(), m.key):
		case h.refusal != nil:
			return h.refusal
		case !errors.Is(h.cause, omission.ErrIncomplete) && !errors.Is(h.cause, errors.ErrUnsupported):
			return m.unjoinable("a shard is damaged, and they would lack its examples")
		}
	}
	describe := func(s *shard) string {
		return fmt.Sprintf("%d layers of width %d, %s pooling, labels %v%v and ids %v%v",
			s.layers(), s.width(), s.pooling, s.labels.DType, s.labels.Shape[1:], s.ids.DType, s.ids.Shape[1:])
	}
	for _, s := range m.shards[1:] {
		if first := m.shards[0]; describe(s) != describe(first) {
			return m.unjoinable(fmt.Sprintf("%s has %s, but %s has %s", first.dir, describe(first), s.dir, describe(s)))
		}
	}
	return nil
}

func (m *model) unjoinable(reason string) error {
	return fmt.Errorf("concatenating the shards of %s is an %w: %s", m.key, errors.ErrUnsupported, reason)
}

func (m *model) meta() []byte {
	var (
		parts []any
		n     int64
	)
	for _, s := range m.shards {
		parts = append(parts, pyjson.Object{
			{Key: "dataset", Value: s.dataset}, {Key: "distribution", Value: s.distribution},
			{Key: "start", Value: n}, {Key: "stop", Value: n + s.examples()},
		})
		n += s.examples()
	}
	first := m.shards[0]
	return pyjson.Document(pyjson.Object{
		{Key: "model", Value: m.key}, {Key: "pooling", Value: first.pooling}, {Key: "n", Value: n},
		{Key: "n_layers", Value: first.layers()}, {Key: "hidden", Value: first.width()}, {Key: "parts", Value: parts},
	})
}
