// Package survey looks through a folder to find out what kind of source it is.
//
// Each kind of source searches the same tree of [Folder] values, and a Folder
// remembers its listing. So the storage is walked once, however many kinds look.
package survey

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// maxFirstListing is how many entries are listed at first. The rest are listed only if
// the folder is not a Zarr array or group, since an array may have millions of chunks.
const maxFirstListing = 1000

// zarrMetadata are the files that make a folder a Zarr array or group.
var zarrMetadata = []string{"zarr.json", ".zarray", ".zgroup"}

// A Folder is a folder that a survey has reached. Has, Entries, IsZarr and Subfolders
// may be called only after Read has succeeded.
type Folder struct {
	source.Path
	// Parent is nil for the folder at which the survey started.
	Parent *Folder
	Name   string
	// Depth is the number of folders above this one. A checkout has the depth of its
	// Hugging Face cache.
	Depth int

	info       func() (source.Info, error)
	listing    func() (*listing, error)
	viaLink    bool // it is a link, or lies below one
	recognised bool // see MarkRecognised
	skimmed    bool // see WasSkimmed
}

type listing struct {
	entries    []source.Entry
	subfolders []*Folder
	metadata   string  // see ZarrMetadata
	repeats    bool    // see IsLinkToAncestor
	checkout   *Folder // set if the folder is a Hugging Face cache
}

// Start begins a survey at dir, and reads nothing yet.
func Start(dir source.Path) *Folder { return newFolder(dir, nil, source.Entry{Name: dir.Base()}) }

func newFolder(dir source.Path, parent *Folder, entry source.Entry) *Folder {
	f := &Folder{Path: dir, Parent: parent, Name: entry.Name, viaLink: entry.IsLink}
	if parent != nil {
		f.Depth, f.viaLink = parent.Depth+1, f.viaLink || parent.viaLink
	}
	f.listing, f.info = parallel.Once(f.list), parallel.Once(func() (source.Info, error) {
		if entry.HasInfo {
			return entry.Info, nil
		}
		return dir.Stat()
	})
	return f
}

// Info describes the folder. At the start of a survey that may be a file.
func (f *Folder) Info() (source.Info, error) { return f.info() }

// Read lists the folder, unless that has been done. It tries again after a failure.
func (f *Folder) Read() error {
	_, err := f.listing()
	return err
}

func (f *Folder) listed() *listing {
	l, err := f.listing()
	if err != nil {
		panic("survey: a folder was used without a successful Read")
	}
	return l
}

// Entries returns the folder's entries, sorted by name. For a large Zarr array or group
// it returns only some.
func (f *Folder) Entries() []source.Entry { return f.listed().entries }

// Relist returns a function that lists dir. To save a listing, its first call returns
// surveyed, unless that is nil.
func Relist(dir source.Path, surveyed []source.Entry) func() ([]source.Entry, error) {
	var first atomic.Pointer[[]source.Entry]
	if surveyed != nil {
		first.Store(new(surveyed))
	}
	return func() ([]source.Entry, error) {
		if entries := first.Swap(nil); entries != nil {
			return *entries, nil
		}
		return dir.List()
	}
}

// IsZarr reports whether the folder is a Zarr array or group.
func (f *Folder) IsZarr() bool { return f.ZarrMetadata() != "" }

// ZarrMetadata returns the name of the file that makes the folder a Zarr array or group, or "".
func (f *Folder) ZarrMetadata() string { return f.listed().metadata }

// IsLinkToAncestor reports whether a link makes f the same folder as one above it. Such
// a folder counts as empty.
func (f *Folder) IsLinkToAncestor() bool { return f.listed().repeats }

// Has reports whether the folder has an entry of that name, other than a subfolder.
func (f *Folder) Has(name string) bool {
	e, found := find(f.Entries(), name)
	return found && !e.IsDir
}

// HasFolder reports whether the folder has a folder of that name, even a hidden one.
func (f *Folder) HasFolder(name string) bool {
	e, found := find(f.Entries(), name)
	return found && e.IsDir
}

func find(entries []source.Entry, name string) (source.Entry, bool) {
	i, found := slices.BinarySearchFunc(entries, name, func(e source.Entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return source.Entry{}, false
	}
	return entries[i], true
}

// Subfolders returns the folders in f, except those that [source.IsLitter] names. It
// includes links that could not be followed, since they may lead to folders. Reading one
// of those fails.
func (f *Folder) Subfolders() []*Folder { return f.listed().subfolders }

// Subfolder returns the folder of that name among [Folder.Subfolders], or nil.
func (f *Folder) Subfolder(name string) *Folder {
	folders := f.Subfolders()
	if i, found := slices.BinarySearchFunc(folders, name, func(f *Folder, name string) int { return strings.Compare(f.Name, name) }); found {
		return folders[i]
	}
	return nil
}

// Below returns the names that lead to f from a folder above it.
func (f *Folder) Below(top *Folder) []string {
	if f == top {
		return nil
	}
	return append(f.Parent.Below(top), f.Name)
}

// IsBelow reports whether top is f or a folder above it.
func (f *Folder) IsBelow(top *Folder) bool {
	return f == top || f.Parent != nil && f.Parent.IsBelow(top)
}

// Ancestor returns the folder on the way from top to f that lies depth names below top.
func (f *Folder) Ancestor(top *Folder, depth int) *Folder {
	for range len(f.Below(top)) - depth {
		f = f.Parent
	}
	return f
}

func (f *Folder) list() (*listing, error) {
	if repeats, err := f.repeatsAncestor(); repeats || err != nil {
		return &listing{repeats: repeats}, err
	}
	entries, more, err := f.ListSome(maxFirstListing)
	if err != nil {
		return nil, err
	}
	l := &listing{entries: entries}
	if i := slices.IndexFunc(zarrMetadata, func(name string) bool { _, found := find(entries, name); return found }); i >= 0 {
		l.metadata = zarrMetadata[i]
	} else if more {
		l.metadata, err = findZarrMetadata(f.Path)
		if err == nil && l.metadata == "" {
			l.entries, err = f.List()
		}
		if err != nil {
			return nil, err
		}
	}
	for _, e := range l.entries {
		if (e.IsDir || e.Err != nil) && !source.IsLitter(e.Name) {
			l.subfolders = append(l.subfolders, newFolder(f.Join(e.Name), f, e))
		}
	}
	l.checkout, err = f.findCheckout(l)
	return l, err
}

func findZarrMetadata(dir source.Path) (string, error) {
	for _, name := range zarrMetadata {
		if _, err := dir.Join(name).Stat(); !errors.Is(err, fs.ErrNotExist) {
			return name, err
		}
	}
	return "", nil
}

// repeatsAncestor reports whether a link has led back to a folder above f. Such
// a folder counts as empty.
func (f *Folder) repeatsAncestor() (bool, error) {
	for above := f.Parent; f.viaLink && above != nil; above = above.Parent {
		mine, err := f.info()
		if err != nil {
			return false, err
		}
		if theirs, err := above.info(); err != nil || mine.SameFolder(theirs) {
			return err == nil, err
		}
	}
	return false, nil
}
