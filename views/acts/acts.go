// Package acts serves caches of language-model activations as /acts.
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
)

// Open returns the view of a cache, or of one model's folder, that [Find] has found.
func Open(log *omission.Log, top *survey.Folder) (*tree.View, error) {
	branches, err := findBranches(log, top)
	if err != nil {
		return nil, err
	}
	grafts := make([][]tree.Graft, len(branches))
	err = parallel.For(len(branches), parallel.IO, func(i int) (err error) {
		grafts[i], err = branches[i].grafts()
		return err
	})
	summarise := func(tree.Progress) (summaries []tree.Summary, err error) {
		for _, b := range branches {
			s, err := b.load()
			if err != nil {
				return nil, err
			}
			for _, h := range s.holes {
				if h.refusal != nil {
					log.Fail("cannot describe /acts/"+h.path(), h.refusal)
				}
			}
			for _, m := range s.models {
				summaries = append(summaries, m.summaries()...)
			}
		}
		return summaries, nil
	}
	scan := func() error {
		for _, b := range branches {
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
	return &tree.View{Grafts: slices.Concat(grafts...), Summarise: summarise, Scan: scan}, err
}
