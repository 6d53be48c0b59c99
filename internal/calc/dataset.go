package calc

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// MaxDepth is how deep datasets may nest.
const MaxDepth = 32

// A Folder is what one source adds to a dataset, and to those nested in it.
type Folder struct {
	Dir     source.Path
	ModTime time.Time
	// List reads the folder again on every call.
	List func() (Contents, error)
	// Format, if set, names how the calculations are stored, for `shardfs info`.
	Format string
}

// Contents are what is in a [Folder].
type Contents struct {
	// Folders holds the nested datasets, by name.
	Folders map[string]Folder
	// Shards is the number of shards directly in the folder, damaged ones included.
	// Index opens them, in order, and is called only if there are any. It may reuse
	// the sound shards of earlier, the result of a previous call. It fails only if the
	// storage fails: damage goes into the findings.
	Shards int
	Index  func(earlier []Finding) ([]Finding, error)
	// Find, if set, looks up one calculation by name much faster than Index would. It
	// returns a shard with only that calculation, or [ErrAbsent]. A format may set it
	// only if its ids are unique.
	Find func(name string) (*Shard, error)
}

// A Finding is the result of opening one shard of a dataset.
type Finding struct {
	// Shard is nil if the shard's calculations are unknown or were left out. A shard
	// with a [Shard.Fault] cannot be read. It is kept to reserve its calculations'
	// names, which would otherwise go to later calculations with the same ids.
	Shard *Shard
	// Fault, if set, is a problem with this shard that keeps the dataset from being
	// listed.
	Fault error
}

// Below returns a folder that contains f at the path that names spell out.
func (f Folder) Below(names ...string) Folder {
	for _, name := range slices.Backward(names) {
		inner := Contents{Folders: map[string]Folder{filename.Of(name): f}}
		f.List = func() (Contents, error) { return inner, nil }
	}
	return f
}

// SplitPath returns the names in the path of a dataset.
func SplitPath(dataset string) []string {
	return strings.FieldsFunc(dataset, func(r rune) bool { return r == '/' })
}

// A Dataset is a folder of a tier: it has shards, nested datasets, or both.
type Dataset struct {
	Tier string
	Path string // below the tier; empty for the tier itself

	store    *Store
	folders  []Folder
	contents func() (*contents, error)
	// available caches the first attempt to index the shards, and whole caches the
	// first attempt that found no fault.
	available, whole func() (*Listing, error)
}

// contents are the merged [Contents] of a dataset's folders.
type contents struct {
	own      Contents // of the one folder that has shards
	dir      source.Path
	children []*Dataset
}

func newDataset(store *Store, tier, path string, folders []Folder) *Dataset {
	d := &Dataset{Tier: tier, Path: path, store: store, folders: folders}
	d.contents, d.available, d.whole = parallel.Once(d.list), parallel.Once(d.index), parallel.Once(d.indexWhole)
	return d
}

// TreePath returns the dataset's path from the root of the tree.
func (d *Dataset) TreePath() string { return path.Join(d.Tier, d.Path) }

// Name returns the last element of the dataset's path.
func (d *Dataset) Name() string { return path.Base(d.TreePath()) }

// ModTime returns the time of the dataset's folder.
func (d *Dataset) ModTime() (newest time.Time) {
	for _, f := range d.folders {
		newest = source.Newest(newest, f.ModTime)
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
	return c.own.Shards
}

// Listing returns all calculations of d, or fails if some shard is incomplete or
// damaged and may not be left out. The first call indexes the dataset.
func (d *Dataset) Listing() (*Listing, error) { return d.whole() }

// Available is like Listing, but tolerates incomplete or damaged shards: it returns
// a listing whose [Listing.Fault] is set. It is for callers that look up one name or
// column.
func (d *Dataset) Available() (*Listing, error) { return d.available() }

// Find looks up one calculation by name without indexing the dataset. It returns a
// listing of only that calculation, or [ErrAbsent]. It returns
// [errors.ErrUnsupported] if the lookup needs the index.
func (d *Dataset) Find(name string) (*Listing, error) {
	c, err := d.contents()
	if err != nil {
		return nil, err
	}
	// A nested dataset takes precedence over a calculation of the same name, and only
	// the index resolves such clashes.
	if c.own.Find == nil || len(c.children) > 0 {
		return nil, errors.ErrUnsupported
	}
	shard, err := c.own.Find(name)
	if err != nil {
		return nil, err
	}
	return d.newListing(c, []Finding{{Shard: shard}})
}

// Source returns the source that the dataset's shards come from, or nil.
func (d *Dataset) Source() *source.Source {
	c, err := d.contents()
	if err != nil || c.own.Shards == 0 {
		return nil
	}
	return c.dir.Source()
}

// HasFolderIn reports whether a source adds to the dataset, or to one inside it.
func (d *Dataset) HasFolderIn(src *source.Source) bool {
	return slices.ContainsFunc(d.folders, func(f Folder) bool { return f.Dir.Source() == src })
}

// IsFrom reports whether the dataset's shards come from a source. If the dataset
// cannot be listed, it reports whether they might.
func (d *Dataset) IsFrom(src *source.Source) bool {
	c, err := d.contents()
	if err != nil {
		return d.HasFolderIn(src)
	}
	return c.own.Shards > 0 && c.dir.Source() == src
}

// walk yields d and the datasets below it that have shards or cannot be listed. It
// returns false if yield has stopped it.
func (d *Dataset) walk(yield func(*Dataset, error) bool) bool {
	c, err := d.contents()
	if err != nil {
		return yield(d, err)
	}
	if c.own.Shards > 0 && !yield(d, nil) {
		return false
	}
	if atOnce := d.store.AtOnce(); atOnce > 1 {
		_ = parallel.For(len(c.children), atOnce, func(i int) error { // the loop below reports the error
			_, err := c.children[i].contents()
			return err
		})
	}
	return !slices.ContainsFunc(c.children, func(child *Dataset) bool { return !child.walk(yield) })
}

// refuseOverlap fails if two sources have shards in the same dataset. It lists only
// the folders that several sources add to.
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
	nested := make(map[string][]Folder)
	for _, f := range d.folders {
		found, err := f.List()
		if err != nil {
			return nil, err
		}
		for name, folder := range found.Folders {
			nested[name] = append(nested[name], folder)
		}
		if found.Shards == 0 {
			continue
		}
		if c.own.Shards > 0 {
			return nil, fmt.Errorf("%s and %s overlap: both hold the dataset /%s. Give them as NAME/=PATH, which puts the datasets of each below a name",
				c.dir.Source().Root(), f.Dir.Source().Root(), d.TreePath())
		}
		c.own, c.dir = found, f.Dir
	}
	for _, name := range slices.Sorted(maps.Keys(nested)) {
		c.children = append(c.children, newDataset(d.store, d.Tier, path.Join(d.Path, name), nested[name]))
	}
	return &c, nil
}

// index opens the dataset's shards. Incomplete or damaged ones give a listing with a
// fault. A failure of the storage is returned as an error instead, because a listing
// is cached until the next refresh.
func (d *Dataset) index() (*Listing, error) {
	c, err := d.contents()
	if err != nil {
		return nil, err
	}
	defer d.store.ShowIndexing(d)()
	found, err := c.index(nil)
	if err != nil {
		return nil, err
	}
	return d.newListing(c, found)
}

func (c *contents) index(earlier []Finding) ([]Finding, error) {
	if c.own.Shards == 0 {
		return nil, nil
	}
	return c.own.Index(earlier)
}

// indexWhole is like index, but fails if any shard has a fault. If the first attempt
// found one, it lists the folder again, since the writer or the copy may have
// finished meanwhile.
func (d *Dataset) indexWhole() (*Listing, error) {
	first, err := d.Available()
	if err != nil || first.fault == nil {
		return first, err
	}
	before, err := d.contents()
	if err != nil {
		return nil, err
	}
	now, err := d.list()
	if err != nil {
		return nil, err
	}
	found, err := now.index(first.findings)
	if err := cmp.Or(err, faultOf(found)); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(before.children, now.children, func(a, b *Dataset) bool { return a.Path == b.Path }) {
		return nil, source.Stale(before.dir.String())
	}
	return d.newListing(now, found)
}

func (d *Dataset) newListing(c *contents, found []Finding) (*Listing, error) {
	reserved := make(map[string]bool)
	for _, child := range c.children {
		reserved[child.Name()] = true
	}
	x, err := newIndex(found, reserved, d.store.Log.Logger)
	if err != nil {
		return nil, err
	}
	return &Listing{index: x, all: true, findings: found, fault: faultOf(found)}, nil
}

// faultOf returns the first fault, and says how many more there are.
func faultOf(found []Finding) error {
	faulty := slices.DeleteFunc(slices.Clone(found), func(f Finding) bool { return f.Fault == nil })
	switch len(faulty) {
	case 0:
		return nil
	case 1:
		return faulty[0].Fault
	}
	return fmt.Errorf("%w (`shardfs verify` names all %d such shards)", faulty[0].Fault, len(faulty))
}
