package acts

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
)

// name returns the name by which --dataset selects a place.
func (p place) name() string { return path.Join(p.dataset, p.distribution) }

// inKnownModel returns h placed in the model of a sound shard that it lies in, and
// reports whether there is such a model. A hole may have no meta.json, so its own
// place is only a guess from its depth.
func (f *findings) inKnownModel(h hole) (hole, bool) {
	key := f.modelOf(h.path())
	if key != "" {
		h.place = place{dir: h.dir, model: key, dataset: strings.TrimPrefix(h.path()[len(key):], "/")}
	}
	return h, key != ""
}

// choose returns the shards of some datasets, and the holes that may have such shards.
func (f *findings) choose(datasets []string) findings {
	chosen := findings{slices.Clone(f.shards), slices.Clone(f.holes)}
	if datasets == nil {
		return chosen
	}
	chosen.shards = slices.DeleteFunc(chosen.shards, func(s *shard) bool {
		return !slices.ContainsFunc(datasets, func(name string) bool { return s.name() == name || filename.IsWithin(s.dataset, name) })
	})
	chosen.holes = nil
	for _, h := range f.holes {
		switch inModel, isKnown := f.inKnownModel(h); {
		case !isKnown || inModel.name() == "" || filename.OverlapsAny(datasets, inModel.name()):
			chosen.holes = append(chosen.holes, inModel)
		case filename.OverlapsAny(datasets, h.name()): // it may belong to another model nested in that one
			chosen.holes = append(chosen.holes, h)
		}
	}
	return chosen
}

// Datasets returns every name that is valid in [Options.Datasets], including those
// of unfinished shards. With an error, it returns the names in the part that could
// be read.
func (c *Cache) Datasets() (names []string, err error) {
	add := func(p place) {
		if p.distribution != "" {
			names = append(names, p.name())
		}
		for name := path.Clean(p.dataset); name != "."; name = path.Dir(name) {
			names = append(names, name)
		}
	}
	for _, b := range c.branches {
		found, unread := b.find()
		if unread != nil {
			err = cmp.Or(err, unread)
			continue
		}
		for _, s := range found.shards {
			add(s.place)
		}
		for _, h := range found.holes {
			inModel, _ := found.inKnownModel(h)
			add(inModel.place)
			add(h.place)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
