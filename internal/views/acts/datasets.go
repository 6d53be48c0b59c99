package acts

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/source/omission"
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

// isAmong reports whether any of the names of --dataset selects a place.
func (p place) isAmong(datasets []string) bool {
	return slices.ContainsFunc(datasets, func(name string) bool { return p.name() == name || filename.IsWithin(p.dataset, name) })
}

// checkChoice refuses a choice of datasets that would have other shards by their
// meta.json than it has by their folders. Either of the two may be wrong, since a folder
// may have been renamed on purpose, or copied to the wrong place.
func (f *findings) checkChoice(log *omission.Log, datasets []string) error {
	for _, s := range f.shards {
		k, _ := parseKeys(s.metaText) // a key that is absent or no text contradicts nothing
		claimed := place{dataset: path.Join(cmp.Or(k.Dataset, s.dataset)), distribution: cmp.Or(k.Distribution, s.distribution)}
		if claimed.isAmong(datasets) == s.isAmong(datasets) {
			continue
		}
		cause := fmt.Errorf("%s: is %s by its folder, but %s by its %s, so --dataset cannot tell whether to choose it. Correct one of them", s.dir, s.name(), claimed.name(), metaName)
		if err := log.LeaveOut("this check", omission.Unmet(cause)); err != nil {
			return err
		}
	}
	return nil
}

// choose returns the shards of some datasets, and the holes that may have such shards.
func (f *findings) choose(datasets []string) findings {
	chosen := findings{slices.Clone(f.shards), slices.Clone(f.holes)}
	if datasets == nil {
		return chosen
	}
	chosen.shards = slices.DeleteFunc(chosen.shards, func(s *shard) bool { return !s.isAmong(datasets) })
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
