package acts

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/shardfs/shardfs/internal/source"
)

const (
	// maxDepth is the most folders from a cache down to a shard.
	maxDepth = 10
	// maxIdleFolders is how many folders are listed before one that shows no
	// shard, and may be someone's home, is given up.
	maxIdleFolders = 1000
	maxFolders     = 1_000_000
)

// A place is a folder that holds a shard.
type place struct {
	dir                          string
	model, dataset, distribution string
}

type finder struct {
	env     *source.Env
	places  []place
	folders int
}

func findShards(env *source.Env, dir string) ([]place, error) {
	f := finder{env: env}
	f.search(dir, nil, nil)
	if f.folders > maxFolders {
		return nil, fmt.Errorf("%s: has over %d folders, the limit for an activation cache", dir, maxFolders)
	}
	return f.places, nil
}

// search looks below dir, which is reached by names through the folders in lineage.
func (f *finder) search(dir string, names []string, lineage []source.Identity) {
	if f.folders++; f.folders > maxFolders || len(f.places) == 0 && f.folders > maxIdleFolders {
		return
	}
	info, err := f.env.Files.Stat(dir)
	if err != nil || !info.IsDir || slices.Contains(lineage, info.Identity) {
		return
	}
	entries, err := f.env.Files.List(dir)
	if err != nil && len(f.places) > 0 {
		f.env.Log.Error("left out a folder", "err", err)
	}
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(entries, func(e source.Entry) bool { return !e.IsDir && slices.Contains(wanted, e.Name) })
	}
	if n := len(names); n >= 3 && (has(actsName) || has(metaName) && has(labelsName) && has(idsName)) {
		f.places = append(f.places, place{dir: dir, model: path.Join(names[:n-2]...), dataset: names[n-2], distribution: names[n-1]})
	}
	if len(names) == maxDepth || has("zarr.json", ".zarray", ".zgroup") {
		return
	}
	for _, entry := range entries {
		if entry.IsDir {
			f.search(filepath.Join(dir, entry.Name), append(slices.Clip(names), entry.Name), append(slices.Clip(lineage), info.Identity))
		}
	}
}
