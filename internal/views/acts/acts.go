// Package acts serves caches of language-model activations as /acts, and in batches.
//
// A cache has a shard for each model, dataset and distribution: a folder whose
// acts.npy holds floats of shape (examples, layers, width).
package acts

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
)

// Options shape the view.
type Options struct {
	// Datasets, unless nil, keeps only the shards of these datasets, each NAME or
	// NAME/DISTRIBUTION. The view then looks as if the cache had no others.
	Datasets []string
	// Batches has a Size of 0 if no batches are wanted.
	Batches batches.Options
}

// A Cache is an activation cache, or one model's folder.
type Cache struct{ branches []*branch }

// Open opens what [Find] has found.
func Open(log *omission.Log, top *survey.Folder) (*Cache, error) {
	branches, err := findBranches(log, top)
	return &Cache{branches}, err
}

// View returns /acts, and the batches of each model. It may be called once.
func (c *Cache) View(opts Options) (*tree.View, error) {
	grafts := make([][]tree.Graft, len(c.branches))
	err := parallel.For(len(c.branches), parallel.IO, func(i int) (err error) {
		b := c.branches[i]
		b.load = parallel.Once(func() (*state, error) { return b.arrange(opts) })
		grafts[i], err = b.grafts(opts.Batches.Size != 0)
		return err
	})
	return &tree.View{Grafts: slices.Concat(grafts...), Summarise: c.summarise, Scan: c.scan}, err
}

func (c *Cache) summarise() (summaries []tree.Summary, err error) {
	for _, b := range c.branches {
		s, err := b.load()
		if err != nil {
			return nil, err
		}
		for _, h := range s.holes {
			if h.refusal != nil {
				b.log.Fail("cannot describe /acts/"+h.path(), h.refusal)
			}
		}
		for _, m := range s.models {
			summaries = append(summaries, m.summaries()...)
			if m.batches == nil {
				continue
			}
			ofBatches, err := m.batches.Summarise()
			if err != nil {
				return nil, err
			}
			summaries = append(summaries, ofBatches...)
		}
	}
	return summaries, nil
}

func (c *Cache) scan() error {
	for _, b := range c.branches {
		s, err := b.load()
		if err != nil {
			return err
		}
		if err := s.firstRefusal(); err != nil {
			return err
		}
	}
	return nil
}
