package omol

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

// recognise returns where the source at dir belongs, by tier.
func (s *Store) recognise(dir string) (map[string]folder, error) {
	info, err := s.env.Files.Stat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir {
		return nil, tree.ErrUnrecognised
	}
	places := make(map[string]folder)
	for _, tier := range Tiers {
		tierDir := filepath.Join(dir, tier)
		if info, err := s.env.Files.Stat(tierDir); err == nil && info.IsDir && !s.isZarr(tierDir) {
			places[tier] = folder{dir: tierDir, lineage: []source.Identity{info.Identity}}
		}
	}
	if len(places) > 0 {
		return places, nil
	}

	search := shardSearch{store: s}
	shard, attrs := search.first(dir, 0)
	if attrs == nil {
		return nil, cmp.Or(search.unreadable, tree.ErrUnrecognised)
	}
	place := folder{dir: dir, lineage: []source.Identity{info.Identity}}
	if shard == dir {
		if err := attrs.checkSchema(); err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, metadataName), err)
		}
		place.dir, place.onlyShard = filepath.Dir(dir), filepath.Base(dir)
	}
	place.below = placement(attrs.Dataset, place.dir, filepath.Dir(shard))
	return map[string]folder{attrs.tier(): place}, nil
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
		above = filepath.Base(dir)
	}
	return strings.FieldsFunc(above, func(r rune) bool { return r == '/' })
}

func (s *Store) isZarr(dir string) bool {
	return slices.ContainsFunc([]string{metadataName, ".zarray", ".zgroup"}, func(name string) bool {
		_, err := s.env.Files.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// A shardSearch looks for the first shard in a folder that may be anything,
// someone's home included, so it gives up early.
type shardSearch struct {
	store           *Store
	folders, groups int
	// unreadable says why something with the arrays of a shard is not one.
	unreadable error
}

const (
	maxSearchedFolders = 256
	maxSearchedGroups  = 16
)

func (search *shardSearch) first(dir string, depth int) (string, *attributes) {
	files := search.store.env.Files
	if depth == 0 || strings.HasSuffix(dir, shardSuffix) {
		search.groups++
		attrs, _, err := readGroup[attributes](files, dir)
		if err == nil && strings.HasPrefix(attrs.Schema, schemaFamily) {
			return dir, attrs
		}
		if err != nil && search.unreadable == nil && search.store.isZarr(filepath.Join(dir, "scalar_f8")) {
			search.unreadable = fmt.Errorf("cannot tell which dataset %s belongs to: %w", dir, err)
		}
		if depth > 0 {
			return "", nil
		}
	}
	if search.folders++; depth > maxDepth || search.store.isZarr(dir) {
		return "", nil
	}
	entries, _ := files.List(dir) // what cannot be listed is no known source
	for _, entry := range entries {
		if search.folders > maxSearchedFolders || search.groups > maxSearchedGroups {
			break
		}
		if entry.IsDir {
			if shard, attrs := search.first(filepath.Join(dir, entry.Name), depth+1); attrs != nil {
				return shard, attrs
			}
		}
	}
	return "", nil
}
