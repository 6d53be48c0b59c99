// Package destination keeps export and pack from writing into stores.
package destination

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/format/record"
)

// A Guard refuses destinations that lie inside a source or a store. It compares inodes
// rather than names, so it sees through links and bind mounts. It is not safe for
// concurrent use.
type Guard struct {
	sources map[fileID]string
	passed  map[string]bool // folders already found to be outside all stores
}

type fileID struct{ device, inode uint64 }

func idOf(path string) (id fileID, exists bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return fileID{stat.Dev, stat.Ino}, err == nil
}

// NewGuard returns a Guard for the sources at the given paths. It ignores URLs.
func NewGuard(places ...string) *Guard {
	g := &Guard{sources: make(map[fileID]string), passed: make(map[string]bool)}
	for _, place := range places {
		if id, exists := idOf(place); exists && filepath.IsAbs(place) {
			g.sources[id] = place
		}
	}
	return g
}

// resolve returns an absolute path without links. The last elements of path need not
// exist.
func resolve(path string) string {
	path, _ = ospath.Abs(path) // if that fails, so does writing there
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// OutsideSources refuses a path that is or lies in a source.
func (g *Guard) OutsideSources(path string) error {
	for at := resolve(path); !g.passed[at]; at = filepath.Dir(at) {
		if id, exists := idOf(at); exists && g.sources[id] != "" {
			return fmt.Errorf("%s is inside the source %s, and sources are never written to", path, g.sources[id])
		}
		if at == filepath.Dir(at) {
			break
		}
	}
	return nil
}

// Outside is like [Guard.OutsideSources], but also refuses a path in a Zarr hierarchy or
// in a tier of any store.
func (g *Guard) Outside(path string) error {
	if err := g.OutsideSources(path); err != nil {
		return err
	}
	for at := resolve(path); !g.passed[at]; at = filepath.Dir(at) {
		if isZarr(at) || isTier(at) {
			return InStore(path, at)
		}
		g.passed[at] = true
	}
	return nil
}

// InStore returns the error for a path that lies in a store, or that is one.
func InStore(path, store string) error {
	return fmt.Errorf("writing to %s would change the store at %s; choose a folder of its own", path, store)
}

// NotBesideShards refuses a folder that has shards in it, since anything written
// there would become part of their dataset.
func NotBesideShards(dir string) error {
	entries, _ := os.ReadDir(dir) // writing there will report the error
	for _, entry := range entries {
		if isShard(filepath.Join(dir, entry.Name())) {
			return InStore(dir, filepath.Join(dir, entry.Name()))
		}
	}
	return nil
}

// HoldsActivations reports whether dir contains an activation cache. An export of
// activations also has acts.npy files, but has layer files such as 0.npy beside them.
func HoldsActivations(dir string) bool {
	return holds(dir, func(at string) bool {
		return filepath.Base(at) == "acts.npy" && exists(filepath.Dir(at), "meta.json") && !exists(filepath.Dir(at), "0.npy")
	}, nil)
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

func isZarr(dir string) bool {
	return exists(dir, "zarr.json") || exists(dir, ".zgroup") || exists(dir, ".zarray")
}

// isTier reports whether dir has the name of a tier, and it or a tier beside it holds shards.
// A packed store at or below a neighbour is whole in itself, so its shards do not count.
func isTier(dir string) bool {
	if !slices.Contains(calc.Tiers, filepath.Base(dir)) {
		return false
	}
	return holds(dir, isShard, nil) || slices.ContainsFunc(calc.Tiers, func(tier string) bool {
		return tier != filepath.Base(dir) && holds(filepath.Join(filepath.Dir(dir), tier), isShard, IsPacked)
	})
}

// IsPacked reports whether dir is the top of a store that pack has written or begun.
func IsPacked(dir string) bool {
	return slices.ContainsFunc(calc.Tiers, func(tier string) bool { return exists(dir, filepath.Join(tier, manifest.Name)) })
}

// NotInExport refuses a path that is or lies in a tier of an export, where anything
// written would look like a part of that export.
func NotInExport(path string) error {
	for at := resolve(path); at != filepath.Dir(at); at = filepath.Dir(at) {
		if slices.Contains(calc.Tiers, filepath.Base(at)) && exists(filepath.Dir(at), record.Folder) {
			return InStore(path, filepath.Dir(at))
		}
	}
	return nil
}

// isShard reports whether path is a shard. It is also true for a pack's manifest, so that
// a store counts before its first shard is written.
func isShard(path string) bool {
	return filepath.Ext(path) == ".zarr" && isZarr(path) || filepath.Base(path) == manifest.Name
}

// maxSearched limits the folders that holds looks into. It is more than any store has
// datasets, and far fewer than an export has folders.
const maxSearched = 256

// holds reports whether isWanted is true for any path below top. It searches breadth
// first, up to maxSearched folders, but not those for which isSkipped is true. That may be nil.
func holds(top string, isWanted, isSkipped func(path string) bool) bool {
	folders := []string{top}
	for i := 0; i < len(folders); i++ {
		if isSkipped != nil && isSkipped(folders[i]) {
			continue
		}
		entries, _ := os.ReadDir(folders[i]) // writing there will report the error
		for _, entry := range entries {
			path := filepath.Join(folders[i], entry.Name())
			if isWanted(path) {
				return true
			}
			if !entry.Type().IsRegular() && len(folders) < maxSearched {
				folders = append(folders, path)
			}
		}
	}
	return false
}
