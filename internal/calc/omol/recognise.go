package omol

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// These limit how many Zarr groups a search reads to see whether they are shards: in
// one folder, and in all.
const (
	maxGroupsInFolder = 16
	maxGroups         = 256
)

// Is reports whether a folder that has been read is a store or a shard.
func Is(f *survey.Folder) (bool, error) {
	if tiers, err := tiersOf(f); len(tiers) > 0 || err != nil || !f.IsZarr() {
		return len(tiers) > 0, err
	}
	attrs, err := shardAttributes(f)
	return attrs != nil, err
}

// Find returns the stores below top, and marks them as recognised. It also returns
// top itself if it has shards outside any store, as a tier or a dataset does. If
// those shards are in a Hugging Face cache, it returns their checkout instead, so
// that other revisions are not served beside it.
func Find(top *survey.Folder) (found []*survey.Folder, err error) {
	var (
		search shardSearch
		loose  []*survey.Folder // top or checkouts, if they have shards outside any store
	)
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		if isStore, err := search.isStore(f); isStore || err != nil {
			f.MarkRecognised()
			found = append(found, f)
			return survey.Skip, err
		}
		if holder := f.EnclosingCheckout(); !slices.Contains(loose, holder) {
			if shard, err := search.among(f); shard == nil {
				return survey.Descend, err
			}
			holder.MarkRecognised()
			loose = append(loose, holder)
		}
		for _, shard := range shardFolders(f) { // keeps the search from listing thousands of shards
			shard.MarkRecognised()
		}
		return survey.Descend, nil
	})
	found = append(found, loose...)
	if len(found) == 0 && search.damaged != nil {
		return nil, search.damaged
	}
	return found, search.outcome(err)
}

// tiersOf returns the folders p1 and p2 of f. A tier that is unreadable or is a
// dangling link is included, so that the other tier is not silently used instead.
func tiersOf(f *survey.Folder) (tiers []*survey.Folder, err error) {
	var (
		found  []*survey.Folder
		tasks  []func() error
		unread = make([]error, len(calc.Tiers))
	)
	for _, name := range calc.Tiers {
		if tier, i := f.Subfolder(name), len(found); tier != nil {
			found = append(found, tier)
			tasks = append(tasks,
				func() error { unread[i] = tier.Read(); return nil },
				func() error { _, _ = tier.Info(); return nil }) // a prefetch for [place], which reports the error
		}
	}
	if err := parallel.Do(tasks...); err != nil {
		return nil, err
	}
	for i, tier := range found {
		switch err := unread[i]; {
		case source.IsTemporary(err) && !errors.Is(err, fs.ErrPermission):
			return nil, err
		case err != nil || !tier.IsZarr():
			tiers = append(tiers, tier)
		}
	}
	return tiers, nil
}

func shardFolders(f *survey.Folder) []*survey.Folder {
	if f.IsZarr() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.Subfolders()), func(f *survey.Folder) bool { return !strings.HasSuffix(f.Name, shardSuffix) })
}

// shardAttributes returns the attributes of a shard, or nil if f is not a shard.
func shardAttributes(f *survey.Folder) (*attributes, error) {
	attrs, _, cause := readAttributesOf(f.Path)
	switch {
	case cause == nil && strings.HasPrefix(attrs.Schema, schemaFamily):
		return attrs, nil
	case cause == nil, source.IsTemporary(cause):
		return nil, cause
	}
	err := f.Read()
	if err == nil && f.Subfolder(firstArray) != nil {
		return nil, fmt.Errorf("cannot tell which dataset %s belongs to: %w", f, cause)
	}
	if !source.IsTemporary(err) {
		err = nil
	}
	return nil, err
}

// A shardSearch looks for shards in folders that may hold anything.
type shardSearch struct {
	groups  int   // how many have been read
	denied  error // why some group could not be read
	damaged error // why a folder that has a shard's arrays could not be read as one
}

// A foundShard is a shard that a search has found. Its attributes tell where the
// folders above it belong in the tree.
type foundShard struct {
	folder *survey.Folder
	*attributes
}

// among returns the first shard directly in f, or nil.
func (s *shardSearch) among(f *survey.Folder) (shard *foundShard, err error) {
	folders := shardFolders(f)
	folders = folders[:min(len(folders), maxGroupsInFolder, maxGroups-s.groups)]
	// In a dataset the first folder is almost always a shard, so try it alone first.
	for _, batch := range [][]*survey.Folder{folders[:min(len(folders), 1)], folders[min(len(folders), 1):]} {
		s.groups += len(batch)
		found, failures := make([]*attributes, len(batch)), make([]error, len(batch))
		err = parallel.For(len(batch), len(batch), func(i int) error {
			found[i], failures[i] = shardAttributes(batch[i])
			return nil
		})
		for i := 0; i < len(batch) && err == nil; i++ {
			switch failure := failures[i]; {
			case found[i] != nil:
				return &foundShard{batch[i], found[i]}, nil
			case errors.Is(failure, fs.ErrPermission):
				s.denied = &survey.UnreadError{Cause: failure}
			case source.IsTemporary(failure):
				err = failure
			case failure != nil:
				s.damaged = failure
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return shard, nil
}

// below returns the nearest shard below top, or nil.
func (s *shardSearch) below(top *survey.Folder) (shard *foundShard, err error) {
	err = top.Search(func(f *survey.Folder) (_ survey.Step, err error) {
		shard, err = s.among(f)
		if shard != nil {
			return survey.Stop, nil
		}
		return survey.Descend, err
	})
	return shard, err
}

// isStore reports whether f has a tier with a shard in it. A folder named p1 is not
// enough: a folder of arrays may have one too, for its first participant.
func (s *shardSearch) isStore(f *survey.Folder) (bool, error) {
	tiers, err := tiersOf(f)
	for i := 0; i < len(tiers) && err == nil; i++ {
		var shard *foundShard
		shard, err = s.below(tiers[i])
		if shard != nil {
			return true, nil
		}
		if _, unread := errors.AsType[*survey.UnreadError](err); unread {
			s.denied, err = survey.Worse(s.denied, err), nil
		}
	}
	return false, err
}

// outcome returns err if the search failed outright, and otherwise an error for what
// it could not read, or nil.
func (s *shardSearch) outcome(err error) error {
	if _, unread := errors.AsType[*survey.UnreadError](err); err != nil && !unread {
		return err
	}
	return survey.Worse(err, s.denied)
}

// place returns the folder that top adds to each tier. top may be a store, a tier, a
// dataset or a shard.
func place(top *survey.Folder) (map[string]folder, error) {
	tiers, err := tiersOf(top)
	if err != nil {
		return nil, err
	}
	info, err := top.Info()
	if err != nil {
		return nil, err
	}
	places := make(map[string]folder)
	for _, tier := range tiers {
		tierInfo, err := tier.Info()
		if err != nil && tier.Read() == nil {
			return nil, err
		} else if err != nil { // listing the tier will fail, and say why
			tierInfo = source.Info{ModTime: info.ModTime}
		}
		f := folder{dir: tier.Path, lineage: []source.Info{tierInfo}, inWholeTier: true}
		if tier.Read() == nil {
			f.listed, f.mayBePacked = tier.Entries(), tier.Has(manifest.Name)
		}
		places[tier.Name] = f
	}
	if len(places) > 0 {
		return places, nil
	}

	shard, err := firstShard(top)
	if err != nil {
		return nil, err
	}
	f, dir := folder{dir: top.Path, lineage: []source.Info{info}, isShard: shard.folder == top}, top.String()
	if f.isShard {
		if err := shard.checkSchema(); err != nil {
			return nil, fmt.Errorf("%s: %w", top.Join(metadataName), err)
		}
		dir = path.Dir(dir)
	}
	f.below = placement(shard.Dataset, path.Clean(dir), path.Dir(shard.folder.String()))
	isInTier := !f.isShard && !top.IsRemote() && strings.HasSuffix(dir, "/"+path.Join(shard.tier(), path.Join(f.below...)))
	f.inWholeTier, f.mayBePacked = len(f.below) == 0 || isInTier, shard.Pack != nil && !f.isShard
	return map[string]folder{shard.tier(): f}, nil
}

func firstShard(top *survey.Folder) (*foundShard, error) {
	if top.IsZarr() {
		if attrs, err := shardAttributes(top); attrs != nil || err != nil {
			return &foundShard{top, attrs}, err
		}
	}
	var search shardSearch
	shard, err := search.below(top)
	if shard != nil {
		return shard, nil
	}
	return nil, cmp.Or(search.outcome(err), search.damaged, fmt.Errorf("%s has no p1/ or p2/, and no shard", top))
}

// placement returns the path below the tier at which dir belongs, given that
// shardDir, which is dir or lies inside it, holds shards of the dataset.
func placement(dataset, dir, shardDir string) []string {
	inside := strings.TrimPrefix(shardDir, dir)
	above, ok := strings.CutSuffix(path.Clean("/"+dataset), inside)
	if !ok {
		return nil // a tier whose folders are not named after their datasets
	}
	if above == "/" && inside == "" {
		above = path.Base(dir)
	}
	return calc.SplitPath(above)
}
