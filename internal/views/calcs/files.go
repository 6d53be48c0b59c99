package calcs

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// An entry is a file that a calculation may have.
type entry struct {
	derive.File
	isRounded bool // it is served as f4
}

// A folder is the entries of one directory, for all calculations of a layout.
type folder = tree.Outline[entry]

// isPresent reports whether c has a file or folder. A folder is always present, unless a
// partial download has none of its files.
func isPresent(s *tree.Slot[entry], c calc.Calc) (bool, error) {
	if s.Folder == nil {
		return s.File.IsPresent(c)
	}
	if !c.Shard.IsPartial() {
		return true, nil
	}
	for e := range s.Files {
		if present, err := e.IsPresent(c); present || err != nil {
			return true, err
		}
	}
	return false, nil
}

// open returns an entry's array, or [views.ErrNotFound]. It opens the array before it checks
// that it is present, because on a cold shard that order takes fewer round trips.
func (e *entry) open(c calc.Calc) (calc.Array, error) {
	a, err := e.Array(c)
	if !e.IsStored {
		if present, unknown := e.IsPresent(c); unknown != nil || !present {
			return a, cmp.Or(unknown, views.ErrNotFound)
		}
	}
	if e.isRounded && err == nil {
		a.Array, a.Inputs = array.Rounded(c.Shard.Cache(), a.Array), a.Inputs.And(rounding)
	}
	return a, notFoundIfAbsent(err)
}

// rounding is added to the inputs of rounded files only, so that --float32 does not change
// the times of other files.
var rounding = source.Shape(Options{Float32: true})

// openText is like open, for an entry that is not an array.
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

// newFolder returns the files that are served of a layout's calculations.
func newFolder(l *calc.Layout, opts Options) *folder {
	top := &folder{}
	for _, file := range derive.Files(l, opts.With) {
		if opts.Only == nil || slices.ContainsFunc(opts.Only, func(glob string) bool { return matches(glob, file.Path) }) {
			top.Add(file.Path, entry{file, opts.Float32 && file.Form == calc.Square})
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
	// Indexing a dataset may need requests, so try the selected ones first. They are already
	// indexed.
	for _, listing := range opts.Selection {
		_ = dropMatched(listing) // the loop below handles the error
		if len(idle) == 0 {
			return nil, nil
		}
	}
	highestFirst := slices.Clone(opts.Tiers)
	slices.Reverse(highestFirst) // a higher tier has all the files of a lower one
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
