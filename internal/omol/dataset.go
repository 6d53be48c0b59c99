package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

const (
	shardSuffix = ".zarr"
	// firstArray is the one that the writer writes first.
	firstArray = "scalar_f8"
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
	// available is the result of the first look at the shards, and whole that of
	// the first which found no fault.
	available, whole func() (*Listing, error)
}

// A folder is what one source adds to a Dataset.
type folder struct {
	dir     source.Path
	below   []string      // dir belongs this far below the dataset
	isShard bool          // dir is itself a shard, because the user named one
	lineage []source.Info // of dir and the folders above it, to notice cycles of links

	promised    *promise // by the manifest of a packed store
	hasManifest bool     // its tier has one, which need not list this folder
	mayBePacked bool     // it is worth looking for a manifest
	inWholeTier bool     // the folder of its tier is there, and so is the manifest if there is one
}

type contents struct {
	shardsIn folder
	shards   []source.Path
	children []*Dataset
}

func newDataset(store *Store, tier, path string, folders []folder) *Dataset {
	d := &Dataset{Tier: tier, Path: path, store: store, folders: folders}
	d.contents, d.available, d.whole = parallel.Once(d.list), parallel.Once(d.index), parallel.Once(d.indexWhole)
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
		newest = source.Newest(newest, f.lineage[len(f.lineage)-1].ModTime)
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

// ShardCount returns how many shards d has on disk, complete or not. It may be
// called once the dataset has been listed.
func (d *Dataset) ShardCount() int {
	c, err := d.contents()
	if err != nil {
		return 0
	}
	return len(c.shards)
}

// Listing returns all calculations of d, or fails if some shard is incomplete or
// damaged and may not be left out. The first call indexes the dataset.
func (d *Dataset) Listing() (*Listing, error) { return d.whole() }

// Available is Listing for those who look for a name or a column. Where that
// fails because of some shards, this returns the others with a [Listing.Fault].
func (d *Dataset) Available() (*Listing, error) { return d.available() }

// Source returns the path of the source that the dataset's shards come from.
func (d *Dataset) Source() string {
	c, err := d.contents()
	if err != nil || len(c.shards) == 0 {
		return ""
	}
	return c.shardsIn.dir.Source().Root().String()
}

// HasFolderIn reports whether a source adds to the dataset, or to one inside it.
func (d *Dataset) HasFolderIn(src *source.Source) bool {
	return slices.ContainsFunc(d.folders, func(f folder) bool { return f.dir.Source() == src })
}

// IsFrom reports whether the dataset's shards come from a source, or may do so
// if the dataset cannot be listed.
func (d *Dataset) IsFrom(src *source.Source) bool {
	c, err := d.contents()
	if err != nil {
		return d.HasFolderIn(src)
	}
	return len(c.shards) > 0 && c.shardsIn.dir.Source() == src
}

func (d *Dataset) walk(yield func(*Dataset, error) bool) bool {
	c, err := d.contents()
	if err != nil {
		return yield(d, err)
	}
	if len(c.shards) > 0 && !yield(d, nil) {
		return false
	}
	if atOnce := d.store.AtOnce(); atOnce > 1 {
		_ = parallel.For(len(c.children), atOnce, func(i int) error { // the walk below meets the error
			_, err := c.children[i].contents()
			return err
		})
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
			return nil, fmt.Errorf("%s and %s overlap: both hold the dataset /%s", c.shardsIn.dir.Source().Root(), f.dir.Source().Root(), d.TreePath())
		}
		c.shardsIn, c.shards = f, shards
	}
	for _, name := range slices.Sorted(maps.Keys(nested)) {
		c.children = append(c.children, newDataset(d.store, d.Tier, path.Join(d.Path, name), nested[name]))
	}
	return &c, nil
}

// listFolder returns the shards of f, and adds its subfolders to nested.
func (d *Dataset) listFolder(f folder, nested map[string][]folder) (shards []source.Path, err error) {
	if len(f.below) > 0 {
		name := filename.Of(f.below[0])
		f.below = f.below[1:]
		nested[name] = append(nested[name], f)
		return nil, nil
	}
	if f.isShard {
		return []source.Path{f.dir}, nil
	}
	entries, err := f.dir.List()
	if errors.Is(err, fs.ErrNotExist) && f.promised != nil {
		return nil, d.store.log.LeaveOut("this dataset", lostPart(f.dir))
	}
	if err != nil {
		return nil, err
	}
	if cause := f.whyNoDataset(entries, d.Path == ""); cause != nil {
		return nil, d.store.log.LeaveOut("this folder", cause)
	}
	entries = f.withPromised(entries)
	var folders []source.Entry
	for _, entry := range entries {
		switch {
		case source.IsLitter(entry.Name):
		case mayHoldShards(entry, entries): // if it is no folder, indexing says so
			shards = append(shards, f.dir.Join(entry.Name))
		case entry.IsDir || entry.Err != nil:
			folders = append(folders, entry)
		}
	}
	err = parallel.For(len(folders), parallel.IO, func(i int) (err error) {
		if entry := &folders[i]; entry.Err == nil {
			entry.Info, err = f.dir.StatEntry(*entry)
		}
		return err
	})
	for i := 0; i < len(folders) && err == nil; i++ {
		err = d.addSubfolder(f, folders[i], nested)
	}
	return shards, err
}

// whyNoDataset returns what shows that a folder cannot be served as a dataset, or nil.
func (f folder) whyNoDataset(entries []source.Entry, isTier bool) error {
	onlyFiles := !slices.ContainsFunc(entries, func(e source.Entry) bool {
		return (e.IsDir || e.Err != nil || mayHoldShards(e, entries)) && !source.IsLitter(e.Name)
	})
	switch {
	case f.promised == nil && (source.OnlyLitter(entries) || isTier && onlyFiles): // a copy makes folders before it fills them
		return fmt.Errorf("%s %w: it is empty. Let its copy finish, mount its filesystem, or remove it", f.dir, omission.ErrIncomplete)
	case hasEntry(entries, metadataName) && hasEntry(entries, firstArray):
		return fmt.Errorf("%s: a shard whose name does not end in %s is an %w; rename it", f.dir, shardSuffix, errors.ErrUnsupported)
	case onlyFiles && slices.ContainsFunc(entries, func(e source.Entry) bool { return path.Ext(e.Name) == ".npz" }), hasEntry(entries, "scalars.json"):
		return fmt.Errorf("%s: reading exported calculations as a store is an %w; `shardfs pack` makes a store of an export", f.dir, errors.ErrUnsupported)
	case len(f.lineage) > maxDepth+1:
		return fmt.Errorf("%s: is nested too deeply: the limit is %d folders", f.dir, maxDepth)
	}
	return nil
}

func hasEntry(sorted []source.Entry, name string) bool {
	_, found := slices.BinarySearchFunc(sorted, name, func(e source.Entry, name string) int { return strings.Compare(e.Name, name) })
	return found
}

var archiveName = regexp.MustCompile(`^(.+?)\.(zip|tar|tar\.\w+|tgz|7z)$`)

// mayHoldShards reports whether an entry is a shard, or an archive that has not
// been unpacked among its neighbours.
func mayHoldShards(entry source.Entry, neighbours []source.Entry) bool {
	if strings.HasSuffix(entry.Name, shardSuffix) {
		return true
	}
	match := archiveName.FindStringSubmatch(entry.Name)
	return match != nil && !entry.IsDir && !hasEntry(neighbours, match[1])
}

func errArchive(at source.Path) error {
	return fmt.Errorf("%s: an archive inside a store is an %w; unpack it, or move it out", at, errors.ErrUnsupported)
}

func (d *Dataset) addSubfolder(parent folder, entry source.Entry, nested map[string][]folder) error {
	dir := parent.dir.Join(entry.Name)
	switch {
	case entry.Err != nil:
		// What cannot be followed now may lead to a dataset. It is listed as one, and
		// fails for as long as it cannot, without harming the others.
		if d.store.log.LeaveOut("what may be a dataset", entry.Err) == nil {
			return nil
		}
		entry.ModTime = d.ModTime()
	case slices.ContainsFunc(parent.lineage, entry.SameFolder): // all that is in it is served above
		return nil
	}
	name := filename.Of(entry.Name)
	f := folder{
		dir: dir, lineage: append(slices.Clip(parent.lineage), entry.Info),
		promised: parent.promised.at(entry.Name), hasManifest: parent.hasManifest, inWholeTier: parent.inWholeTier,
	}
	if entry.IsLink && entry.Err == nil && !f.hasManifest { // it may lead into a packed store
		if err := d.store.readManifest(&f, strings.Split(path.Join(d.Path, name), "/")); err != nil {
			return err
		}
	}
	nested[name] = append(nested[name], f)
	return nil
}
