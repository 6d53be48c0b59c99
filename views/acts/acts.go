// Package acts serves caches of language-model activations as /acts.
//
// A cache has a shard for each model, dataset and distribution: a folder whose
// acts.npy holds floats of shape (examples, layers, width).
package acts

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A branch is one folder at the top of /acts: a model, or the models whose keys
// start with one name. It is served whole or not at all, because the
// concatenated files of a model would be short without one of its shards.
type branch struct {
	log    *omission.Log
	top    *survey.Folder // the source
	folder *survey.Folder // top itself, if the source is one model's folder
	models func() ([]*model, error)
}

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
			models, err := b.models()
			if err != nil {
				return nil, err
			}
			for _, m := range models {
				summaries = append(summaries, m.summaries()...)
			}
		}
		return summaries, nil
	}
	scan := func() error { _, err := summarise(nil); return err }
	return &tree.View{Grafts: slices.Concat(grafts...), Summarise: summarise, Scan: scan}, err
}

func findBranches(log *omission.Log, top *survey.Folder) ([]*branch, error) {
	c, err := search(top, top, nil)
	if err != nil {
		return nil, err
	}
	newBranch := func(folder *survey.Folder) *branch {
		b := &branch{log: log, top: top, folder: folder}
		b.models = parallel.Once(b.load)
		return b
	}
	if !slices.ContainsFunc(c.shards, func(f *survey.Folder) bool { return len(f.Below(top)) > belowModel }) {
		return []*branch{newBranch(top)}, nil
	}
	for _, f := range c.unread {
		c.shards = append(c.shards, f.Folder)
	}
	byName := make(map[string]*branch)
	for _, f := range c.shards {
		if name := f.Below(top)[0]; byName[name] == nil {
			byName[name] = newBranch(f.Ancestor(top, 1))
		}
	}
	var branches []*branch
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		branches = append(branches, byName[name])
	}
	return branches, nil
}

// grafts returns the branch's models. If the user may not read all of it, the
// rest of the cache is served, and the branch is tried again at each use.
func (b *branch) grafts() (grafts []tree.Graft, err error) {
	models, err := b.models()
	if errors.Is(err, fs.ErrPermission) {
		info, err := b.top.Info()
		return []tree.Graft{{Path: "acts/" + b.folder.Name, Node: tree.Lazy(info.ModTime, b.retry)}}, err
	}
	for _, m := range models {
		grafts = append(grafts, tree.Graft{Path: "acts/" + m.key, Node: m.folder})
	}
	return grafts, err
}

func (b *branch) retry() (views.Dir, error) {
	models, err := b.models()
	root := tree.NewFolder(time.Time{})
	for i := 0; i < len(models) && err == nil; i++ {
		err = root.Graft(tree.Graft{Path: models[i].key, Node: models[i].folder})
	}
	if err != nil || len(models) == 0 {
		return root, err
	}
	node, err := tree.Lookup(root, b.folder.Name)
	dir, _ := node.(views.Dir)
	return dir, err
}

// names returns the names that lead to a folder from the top of /acts.
func (b *branch) names(f *survey.Folder) []string {
	return append([]string{b.folder.Name}, f.Below(b.folder)...)
}

func (b *branch) load() ([]*model, error) {
	c, err := search(b.top, b.folder, nil)
	if err != nil {
		return nil, err
	}
	var (
		shards []*shard
		holes  [][]string // folders that are lost
	)
	for _, f := range c.unread {
		if err := b.log.LeaveOut("what may be a folder of shards", f.err); err != nil {
			return nil, err
		}
		holes = append(holes, b.names(f.Folder))
	}
	for _, f := range c.shards {
		if names := b.names(f); len(names) > belowModel {
			shards = append(shards, &shard{place: placeOf(f.Path, names)})
		} else if err := b.log.LeaveOut("a shard", fmt.Errorf("%s: lies in no model's folder: %w", f, errors.ErrUnsupported)); err != nil {
			return nil, err
		}
	}
	if shards, err = openShards(b.log, shards); err != nil {
		return nil, err
	}
	models := groupByModel(shards, holes)
	for _, m := range models {
		if err := m.build(b.log); err != nil {
			return nil, err
		}
	}
	return models, nil
}

// openShards returns the shards that are complete. A damaged shard is among
// them, with its error.
func openShards(log *omission.Log, shards []*shard) ([]*shard, error) {
	err := parallel.For(len(shards), parallel.IO, func(i int) error {
		shards[i].err = parallel.Safely(shards[i].open)
		if source.IsTemporary(shards[i].err) {
			return shards[i].err
		}
		return nil
	})
	for i := 0; i < len(shards) && err == nil; i++ {
		if shards[i].err != nil {
			err = log.LeaveOut("a shard", shards[i].err)
		}
	}
	return slices.DeleteFunc(shards, func(s *shard) bool { return errors.Is(s.err, omission.ErrIncomplete) }), err
}
