package calcs

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/views"
)

// An entry is a file that a calculation may have, or a folder of them.
type entry struct {
	name string
	derive.File
	folder *folder // nil for a file
}

// isPresent takes a folder for present unless a partial download has none of its files.
func (e *entry) isPresent(c calc.Calc) (bool, error) {
	if e.folder == nil {
		return e.IsPresent(c)
	}
	for i := 0; i < len(e.folder.entries) && c.Shard.IsPartial(); i++ {
		if present, err := e.folder.entries[i].isPresent(c); present || err != nil {
			return true, err
		}
	}
	return !c.Shard.IsPartial(), nil
}

// open returns an entry's array, or [views.ErrNotFound]. It tries the array before it
// asks whether it is present, which on a cold shard takes fewer round trips.
func (e *entry) open(c calc.Calc) (calc.Array, error) {
	a, err := e.Array(c)
	if !e.IsStored {
		if present, unknown := e.IsPresent(c); unknown != nil || !present {
			return a, cmp.Or(unknown, views.ErrNotFound)
		}
	}
	return a, notFoundIfAbsent(err)
}

// openText is open for an entry that is no array.
func (e *entry) openText(c calc.Calc) (derive.Text, error) {
	if e.Present != nil {
		if present, err := e.Present(c); err != nil || !present {
			return derive.Text{}, notFoundIfAbsent(cmp.Or(err, views.ErrNotFound))
		}
	}
	text, err := e.Text(c)
	return text, notFoundIfAbsent(err)
}

func notFoundIfAbsent(err error) error {
	if calc.IsAbsent(err) {
		return views.ErrNotFound
	}
	return err
}

// A folder is the entries of one directory, for all calculations of a layout.
type folder struct {
	entries []entry
	varies  bool // some entries are not always present
}

func (f *folder) find(name string) (int, error) {
	if i := slices.IndexFunc(f.entries, func(e entry) bool { return e.name == name }); i >= 0 {
		return i, nil
	}
	return 0, views.ErrNotFound
}

// at returns the file at a path, or nil.
func (f *folder) at(path string) *entry {
	name, rest, nested := strings.Cut(path, "/")
	i, err := f.find(name)
	switch {
	case err != nil || nested != (f.entries[i].folder != nil):
		return nil
	case nested:
		return f.entries[i].folder.at(rest)
	}
	return &f.entries[i]
}

// add adds a file at a path below f. If a calculation's own file has the name of a
// folder that is computed, that folder gets another.
func (f *folder) add(path string, file derive.File) {
	name, rest, nested := strings.Cut(path, "/")
	name = filename.Free(name, func(name string) bool {
		i, err := f.find(name)
		return err == nil && (!nested || f.entries[i].folder == nil)
	})
	if !nested {
		f.entries, f.varies = append(f.entries, entry{name: name, File: file}), f.varies || file.Present != nil
		return
	}
	i, err := f.find(name)
	if err != nil {
		i, f.entries = len(f.entries), append(f.entries, entry{name: name, folder: &folder{}})
	}
	f.entries[i].folder.add(rest, file)
}

// newFolder returns the files that are served of a layout's calculations.
func newFolder(l *calc.Layout, opts Options) *folder {
	top := &folder{}
	for _, file := range derive.Files(l, opts.With) {
		if opts.Only == nil || slices.ContainsFunc(opts.Only, func(glob string) bool { return matches(glob, file.Path) }) {
			top.add(file.Path, file)
		}
	}
	return top
}

// files is newFolder for the view's options, made once for each layout.
func (v *view) files(l *calc.Layout) *folder {
	known, ok := v.layouts.Load(l)
	if !ok {
		known, _ = v.layouts.LoadOrStore(l, newFolder(l, v.Options))
	}
	return known.(*folder)
}

func (v *view) filesOf(c calc.Calc) (*folder, error) {
	layout, err := c.Layout()
	if err != nil {
		return nil, err
	}
	return v.files(layout), nil
}

// matches reports whether a glob matches a file's path, or its folder.
func matches(glob, file string) bool {
	whole, _ := path.Match(glob, file) // a malformed glob matches nothing, which IdleGlobs reports
	folder, _, nested := strings.Cut(file, "/")
	inside, _ := path.Match(strings.TrimSuffix(glob, "/"), folder)
	return whole || nested && inside
}

// IdleGlobs returns the globs of opts.Only that are known to match no file of any
// calculation.
func IdleGlobs(store *calc.Store, opts Options) ([]string, error) {
	idle, anyLayout := slices.Clone(opts.Only), false
	dropMatched := func(listing *calc.Listing) error {
		layouts, err := listing.Layouts()
		for _, layout := range layouts {
			for _, file := range derive.Files(layout, opts.With) {
				idle = slices.DeleteFunc(idle, func(glob string) bool { return matches(glob, file.Path) })
			}
		}
		anyLayout = anyLayout || len(layouts) > 0
		return err
	}
	// Indexing a dataset takes requests, so the chosen ones, which have an index, come first.
	for _, listing := range opts.Selection {
		_ = dropMatched(listing) // the search below meets its error
		if len(idle) == 0 {
			return nil, nil
		}
	}
	highestFirst := slices.Clone(opts.Tiers)
	slices.Reverse(highestFirst) // it has all the files of the lower
	for listing, err := range store.Indexed(highestFirst...) {
		if err == nil {
			err = dropMatched(listing)
		}
		if err != nil && len(idle) == len(opts.Only) {
			return nil, err
		} else if err != nil || len(idle) == 0 { // the dataset that cannot be read may have the rest
			return nil, nil
		}
	}
	if !anyLayout {
		return nil, nil
	}
	return idle, nil
}
