// Package acts serves caches of language-model activations as /acts.
//
// A cache has a shard for each model, dataset and distribution: a folder whose
// acts.npy holds float16 of shape (examples, layers, width).
package acts

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// Open returns the view of the cache at dir.
func Open(env *source.Env, dir string) (*tree.View, error) {
	places, err := findShards(env, dir)
	if err != nil {
		return nil, err
	}
	if len(places) == 0 {
		return nil, tree.ErrUnrecognised
	}
	var (
		view   tree.View
		models = groupByModel(openShards(env, places))
	)
	for _, m := range models {
		folder, err := m.folder(env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		view.Grafts = append(view.Grafts, tree.Graft{Path: "acts/" + m.key, Node: folder})
	}
	view.Summarise = func() ([]tree.Summary, error) {
		var summaries []tree.Summary
		for _, m := range models {
			for _, s := range m.shards {
				summaries = append(summaries, s.summary())
			}
		}
		return summaries, nil
	}
	return &view, nil
}

// openShards returns a shard for each place that has a complete one. A damaged
// shard is among them, with its error.
func openShards(env *source.Env, places []place) []*shard {
	shards := make([]*shard, len(places))
	_ = parallel.For(len(places), parallel.IO, func(i int) error { // errors are kept by shard
		s := &shard{place: places[i]}
		s.err = parallel.Safely(func() error { return s.open(env.Files) })
		shards[i] = s
		return nil
	})
	return slices.DeleteFunc(shards, func(s *shard) bool {
		unfinished := errors.Is(s.err, source.ErrIncomplete)
		if unfinished {
			env.Log.Warn("left out a shard that is still being written", "err", s.err)
		} else if s.err != nil {
			env.Log.Error("left out a shard", "err", s.err)
		}
		return unfinished
	})
}

// A model is the shards of one model key, in (dataset, distribution) order.
type model struct {
	key     string
	shards  []*shard
	damaged bool // a shard is missing from them
}

func groupByModel(shards []*shard) []*model {
	slices.SortFunc(shards, func(a, b *shard) int {
		return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(a.dataset, b.dataset), cmp.Compare(a.distribution, b.distribution))
	})
	var models []*model
	for _, s := range shards {
		if len(models) == 0 || models[len(models)-1].key != s.model {
			models = append(models, &model{key: s.model})
		}
		if m := models[len(models)-1]; s.err != nil {
			m.damaged = true
		} else {
			m.shards = append(m.shards, s)
		}
	}
	return slices.DeleteFunc(models, func(m *model) bool { return len(m.shards) == 0 })
}

func (m *model) folder(env *source.Env) (views.Dir, error) {
	var modTime time.Time
	for _, s := range m.shards {
		modTime = tree.Newest(modTime, s.modTime())
	}
	folder := tree.NewFolder(modTime)
	for _, s := range m.shards {
		if err := folder.Graft(tree.Graft{Path: path.Join(s.dataset, s.distribution), Node: s.folder(env)}); err != nil {
			return nil, err
		}
	}
	if reason := m.whyNotJoined(); reason != "" {
		env.Log.Warn("left out a model's concatenated files", "model", m.key, "reason", reason)
		return folder, nil
	}
	addArrays(env, folder, m.shards)
	folder.Add(metaName, tree.BytesFile(m.meta(), modTime))
	return folder, nil
}

// addArrays adds the layers, labels and ids of shards, each concatenated.
func addArrays(env *source.Env, folder *tree.Folder, shards []*shard) {
	add := func(name string, partOf func(*shard) part) {
		folder.AddFile(name, func() (views.File, error) {
			parts := make([]part, len(shards))
			for i, s := range shards {
				parts[i] = partOf(s)
			}
			joined, modTime := concatenate(parts)
			return tree.ArrayFile(env.Cache, joined, modTime), nil
		})
	}
	for layer := range shards[0].layers() {
		add(strconv.FormatInt(layer, 10)+".npy", func(s *shard) part { return s.layer(layer) })
	}
	add(labelsName, func(s *shard) part { return s.labels.whole() })
	add(idsName, func(s *shard) part { return s.ids.whole() })
}
