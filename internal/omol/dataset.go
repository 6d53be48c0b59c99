package omol

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

const (
	shardSuffix = ".zarr"
	// maxDepth is how deep datasets may nest.
	maxDepth = 32
)

// A Dataset is a folder of a tier: it has shards, nested datasets, or both.
type Dataset struct {
	Tier string
	Path string // below the tier; empty for the tier itself

	store    *Store
	folders  []folder
	contents func() (*contents, error)
	listing  func() (*Listing, error)
}

// A folder is one source's share in a Dataset.
type folder struct {
	source    string
	dir       string
	below     []string          // dir belongs this far below the dataset
	onlyShard string            // set if the source is one shard of dir
	lineage   []source.Identity // of dir and the folders above it, to notice link cycles
}

type contents struct {
	shardsIn folder
	shards   []string
	children []*Dataset
}

func newDataset(store *Store, tier, path string, folders []folder) *Dataset {
	d := &Dataset{Tier: tier, Path: path, store: store, folders: folders}
	d.contents, d.listing = tree.Once(d.list), tree.Once(d.index)
	return d
}

// TreePath returns the dataset's path from the root of the tree.
func (d *Dataset) TreePath() string { return path.Join(d.Tier, d.Path) }

// Name returns the last element of the dataset's path.
func (d *Dataset) Name() string { return path.Base(d.TreePath()) }

// ModTime returns the time of the dataset's folder.
func (d *Dataset) ModTime() time.Time {
	var newest time.Time
	for _, f := range d.folders {
		newest = tree.Newest(newest, f.lineage[len(f.lineage)-1].ModTime())
	}
	return newest
}

// Children returns the datasets directly inside d, by name.
func (d *Dataset) Children() ([]*Dataset, error) {
	c, err := d.contents()
	if err != nil {
		return nil, err
	}
	return c.children, nil
}

// ShardCount returns how many shards d has on disk, complete or not.
func (d *Dataset) ShardCount() int {
	c, err := d.contents()
	if err != nil {
		return 0
	}
	return len(c.shards)
}

// Listing returns all calculations of d. The first call indexes the dataset.
func (d *Dataset) Listing() (*Listing, error) { return d.listing() }

// Source returns the path of the source that the dataset's shards come from.
func (d *Dataset) Source() string {
	c, err := d.contents()
	if err != nil {
		return ""
	}
	return c.shardsIn.source
}

func (d *Dataset) walk(yield func(*Dataset, error) bool) bool {
	c, err := d.contents()
	if err != nil {
		return yield(d, err)
	}
	if len(c.shards) > 0 && !yield(d, nil) {
		return false
	}
	return !slices.ContainsFunc(c.children, func(child *Dataset) bool { return !child.walk(yield) })
}

// refuseOverlap lists the folders that several sources share, and only those.
func (d *Dataset) refuseOverlap() error {
	if len(d.folders) < 2 {
		return nil
	}
	children, err := d.Children()
	for i := 0; i < len(children) && err == nil; i++ {
		err = children[i].refuseOverlap()
	}
	return err
}

func (d *Dataset) list() (*contents, error) {
	var c contents
	nested := make(map[string][]folder)
	for _, f := range d.folders {
		shards, err := d.listFolder(f, nested)
		if err != nil {
			return nil, err
		}
		if len(shards) == 0 {
			continue
		}
		if len(c.shards) > 0 {
			return nil, fmt.Errorf("%s and %s overlap: both hold the dataset /%s", c.shardsIn.source, f.source, d.TreePath())
		}
		c.shardsIn, c.shards = f, shards
	}
	for _, name := range slices.Sorted(maps.Keys(nested)) {
		c.children = append(c.children, newDataset(d.store, d.Tier, path.Join(d.Path, name), nested[name]))
	}
	return &c, nil
}

// listFolder returns the shards of f, and adds its subfolders to nested.
func (d *Dataset) listFolder(f folder, nested map[string][]folder) (shards []string, err error) {
	if len(f.below) > 0 {
		name := tree.Name(f.below[0])
		f.below = f.below[1:]
		nested[name] = append(nested[name], f)
		return nil, nil
	}
	if f.onlyShard != "" {
		return []string{f.onlyShard}, nil
	}
	env := d.store.env
	entries, err := env.Files.List(f.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// A shard that is no folder, such as a dangling link, is reported when it is indexed.
		if strings.HasSuffix(entry.Name, shardSuffix) {
			shards = append(shards, entry.Name)
			continue
		}
		if !entry.IsDir {
			continue
		}
		dir := filepath.Join(f.dir, entry.Name)
		switch info, err := env.Files.Stat(dir); {
		case err != nil:
			env.Log.Error("left out a folder", "err", err)
		case slices.Contains(f.lineage, info.Identity):
			env.Log.Warn("left out a link to a folder above it", "path", dir)
		case len(f.lineage) > maxDepth:
			env.Log.Error("left out a folder that is nested too deeply", "path", dir, "limit", maxDepth)
		default:
			name := tree.Name(entry.Name)
			nested[name] = append(nested[name], folder{source: f.source, dir: dir, lineage: append(slices.Clip(f.lineage), info.Identity)})
		}
	}
	return shards, nil
}
