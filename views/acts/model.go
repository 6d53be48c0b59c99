package acts

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A model is the shards of one model key, in (dataset, distribution) order.
type model struct {
	key     string
	shards  []*shard
	damaged bool // a shard is, or may be, missing from them
	folder  *tree.Folder
}

// groupByModel is given the holes too: the names that lead to each lost folder.
func groupByModel(shards []*shard, holes [][]string) []*model {
	slices.SortFunc(shards, func(a, b *shard) int { return a.compare(b.place) })
	var models []*model
	for _, s := range shards {
		if len(models) == 0 || models[len(models)-1].key != s.model {
			key := strings.Split(s.model, "/")
			models = append(models, &model{key: s.model, damaged: slices.ContainsFunc(holes, func(names []string) bool {
				return len(names) > len(key) && len(names) <= len(key)+belowModel && slices.Equal(names[:len(key)], key)
			})})
		}
		if m := models[len(models)-1]; s.err != nil {
			m.damaged = true
		} else {
			m.shards = append(m.shards, s)
		}
	}
	return slices.DeleteFunc(models, func(m *model) bool { return len(m.shards) == 0 })
}

// build makes the model's folder.
func (m *model) build(log *omission.Log) error {
	var modTime time.Time
	for _, s := range m.shards {
		modTime = source.Newest(modTime, s.modTime())
	}
	m.folder = tree.NewFolder(modTime)
	for _, s := range m.shards {
		if err := m.folder.Graft(tree.Graft{Path: path.Join(s.dataset, s.distribution), Node: s.folder()}); err != nil {
			return fmt.Errorf("%s: %w", s.dir, err)
		}
	}
	if reason := m.whyNotJoined(); reason != "" {
		return log.LeaveOut("a model's concatenated files", fmt.Errorf("concatenating the shards of %s is an %w: %s", m.key, errors.ErrUnsupported, reason))
	}
	addArrays(m.folder, m.shards)
	m.folder.Add(metaName, tree.BytesFile(m.meta(), modTime))
	return nil
}

func (m *model) summaries() (summaries []tree.Summary) {
	for _, s := range m.shards {
		summaries = append(summaries, s.summary())
	}
	return summaries
}

// addArrays adds the layers, labels and ids of shards, each concatenated.
func addArrays(folder *tree.Folder, shards []*shard) {
	add := func(name string, partOf func(*shard) part) {
		folder.AddFile(name, func() (views.File, error) {
			parts := make([]part, len(shards))
			for i, s := range shards {
				parts[i] = partOf(s)
			}
			return concatenate(parts).file(shards[0].dir.Cache()), nil
		})
	}
	for layer := range shards[0].layers() {
		add(strconv.FormatInt(layer, 10)+".npy", func(s *shard) part { return s.layer(layer) })
	}
	add(labelsName, func(s *shard) part { return whole(s.labels) })
	add(idsName, func(s *shard) part { return whole(s.ids) })
}
