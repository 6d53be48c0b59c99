package acts

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// keys are the model, dataset and distribution in a shard's meta.json. The writer
// joins them into the shard's path, and each may contain slashes, as
// stanfordnlp/sst2 does.
type keys struct{ Model, Dataset, Distribution string }

func parseKeys(meta []byte) (k keys, ok bool) {
	err := json.Unmarshal(meta, &k)
	return k, err == nil
}

// readKeys reads a shard's keys. It fails only if the storage does: other problems
// are reported when the shard is opened.
func readKeys(shard *survey.Folder) (k keys, ok bool, err error) {
	text, _, err := shard.Join(metaName).ReadFile(maxMetaSize)
	if source.IsTemporary(err) && !errors.Is(err, fs.ErrPermission) {
		return k, false, err
	}
	k, ok = parseKeys(pyjson.Strict(text))
	return k, ok, nil
}

// cutKey removes a key from the end of names, and reports whether it was there.
func cutKey(names []string, key string) (before []string, found bool) {
	parts := strings.Split(path.Clean(key), "/")
	start := len(names) - len(parts)
	if start < 0 || !slices.Equal(names[start:], parts) {
		return names, false
	}
	return names[:start], true
}

// starts returns the indexes at which the dataset and the distribution start in
// names, the path of a shard. If a folder was renamed and no longer matches its key,
// the dataset starts after the model's key. Failing that, each counts as one name.
func (k keys) starts(names []string) (dataset, distribution int) {
	start := func(names []string, key string) int {
		if before, found := cutKey(names, key); found {
			return len(before)
		}
		return max(len(names)-1, 0)
	}
	distribution = start(names, k.Distribution)
	// If the source is the model's folder, the path has only the end of the model's
	// key.
	for model := strings.Split(k.Model, "/"); len(model) > 0; model = model[1:] {
		if _, isWhole := cutKey(names[:distribution], k.Dataset); !isWhole && len(model) < distribution && slices.Equal(names[:len(model)], model) {
			return len(model), distribution
		}
	}
	return start(names[:distribution], k.Dataset), distribution
}

// depthInModel returns how many of the names that lead to a shard lie below its model.
func (k keys) depthInModel(names []string) int {
	dataset, _ := k.starts(names)
	return len(names) - dataset
}

// A place is where a shard is, and where it belongs in the tree.
type place struct {
	dir                          source.Path
	model, dataset, distribution string
}

// placeOf returns the place of a shard, given its path from the top of the cache.
// The model is empty if the path is too short to have one.
func (k keys) placeOf(dir source.Path, names []string) place {
	dataset, distribution := k.starts(names)
	return place{dir, path.Join(names[:dataset]...), path.Join(names[dataset:distribution]...), path.Join(names[distribution:]...)}
}

func (p place) path() string { return path.Join(p.model, p.dataset, p.distribution) }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.model, other.model), cmp.Compare(p.dataset, other.dataset), cmp.Compare(p.distribution, other.distribution))
}
