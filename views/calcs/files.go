package calcs

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/views"
)

// An entry is a file that a calculation may have, or a folder of them. It has
// one of array, text and folder.
type entry struct {
	name    string
	present func(omol.Calc) (bool, error) // nil if it always is
	array   func(omol.Calc) (omol.Array, error)
	text    func(omol.Calc) ([]byte, time.Time, error)
	folder  *folder
}

// allFiles is the table of a calculation's files, by path.
func allFiles(l *omol.Layout, density bool) []entry {
	files := []entry{
		{name: "scalars.json", text: scalarsJSON},
		field("", l.AtomicNumbers),
		field("", l.Coords),
		field("", l.Forces),
		{name: "geometry.xyz", text: geometryXYZ},
	}
	for _, f := range l.Atoms {
		files = append(files, field("atoms/", f))
	}
	for _, f := range l.Pairs {
		files = append(files, field("pairs/", f))
	}
	for _, spin := range l.Spins {
		files = append(files, spinFiles(spin, l.HasOrbitals, density)...)
	}
	return files
}

func spinFiles(spin *omol.Spin, orbitals, density bool) []entry {
	type presence = func(omol.Calc) (bool, error)
	stored := func(f omol.Field) presence {
		return func(c omol.Calc) (bool, error) {
			rows, err := c.Rows(f)
			return rows > 0, err
		}
	}
	asStored := func(f omol.Field, present presence) entry {
		e := field("", f)
		e.present = present
		return e
	}
	computed := func(stem string, present presence, open func(omol.Calc, *omol.Spin) (omol.Array, error)) entry {
		return entry{name: stem + "_" + spin.Name + ".npy", present: present, array: func(c omol.Calc) (omol.Array, error) { return open(c, spin) }}
	}
	hasOrbitals := func(c omol.Calc) (bool, error) { return c.HasOrbitals(spin) }
	hasAllOrbitals := func(c omol.Calc) (bool, error) { return c.HasAllOrbitals(spin) }

	files := []entry{
		asStored(spin.Energies, stored(spin.Energies)),
		asStored(spin.Occupations, stored(spin.Occupations)),
		computed("fock", stored(spin.Fock), omol.Calc.Fock),
	}
	if orbitals {
		files = append(files,
			computed("C_occ", hasOrbitals, omol.Calc.OccupiedOrbitals),
			asStored(spin.GBWEnergies, hasOrbitals),
			asStored(spin.GBWOccupations, hasOrbitals),
			computed("cocc_occ", hasOrbitals, omol.Calc.OccupiedOccupations),
			computed("C", hasAllOrbitals, omol.Calc.AllOrbitals))
	}
	if orbitals && density {
		files = append(files, computed("density", hasOrbitals, omol.Calc.Density))
	}
	return files
}

func field(folder string, f omol.Field) entry {
	return entry{name: folder + filename.Of(f.Name) + ".npy", array: func(c omol.Calc) (omol.Array, error) { return c.Array(f) }}
}

func (e *entry) isPresent(c omol.Calc) (present bool, err error) {
	if present = true; e.present != nil {
		present, err = e.present(c)
	}
	if present && err == nil && c.Shard.IsPartial() {
		err = e.probe(c)
	}
	if errors.Is(err, omol.ErrNotDownloaded) {
		return false, nil
	}
	return present, err
}

// probe returns [omol.ErrNotDownloaded] if a file needs an array that its shard
// lacks, or if all files in a folder do.
func (e *entry) probe(c omol.Calc) (err error) {
	switch {
	case e.array != nil:
		_, err = e.array(c)
	case e.text != nil:
		_, _, err = e.text(c)
	default:
		for i := range e.folder.entries {
			if present, err := e.folder.entries[i].isPresent(c); present || err != nil {
				return err
			}
		}
		err = omol.ErrNotDownloaded
	}
	return err
}

// open tries the array before it asks whether it is present, because on a cold
// shard the array fetches what both need in fewer round trips.
func (e *entry) open(c omol.Calc) (omol.Array, error) {
	a, err := e.array(c)
	if present, unknown := e.isPresent(c); unknown != nil {
		return a, unknown
	} else if !present {
		return a, views.ErrNotFound
	}
	return a, err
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

func (f *folder) add(e entry) {
	name, rest, nested := strings.Cut(e.name, "/")
	i, err := f.find(name)
	switch {
	case !nested:
		f.entries, f.varies = append(f.entries, e), f.varies || e.present != nil
	case err != nil:
		f.entries = append(f.entries, entry{name: name, folder: &folder{}})
		f.add(e)
	default:
		e.name = rest
		f.entries[i].folder.add(e)
	}
}

type folderKey struct {
	layout   *omol.Layout
	filtered bool
}

// files returns the files that are served of a layout's calculations.
func (v *view) files(l *omol.Layout) *folder { return v.folderOf(l, v.Only != nil) }

func (v *view) folderOf(l *omol.Layout, filtered bool) *folder {
	key := folderKey{l, filtered}
	known, ok := v.layouts.Load(key)
	if !ok {
		top := &folder{}
		for _, e := range allFiles(l, v.Density) {
			if !filtered || slices.ContainsFunc(v.Only, e.matches) {
				top.add(e)
			}
		}
		known, _ = v.layouts.LoadOrStore(key, top)
	}
	return known.(*folder)
}

// matches reports whether a glob matches the entry's path, or its folder.
func (e entry) matches(glob string) bool {
	whole, _ := path.Match(glob, e.name) // a malformed glob matches nothing, which IdleGlobs reports
	folder, _, nested := strings.Cut(e.name, "/")
	inside, _ := path.Match(strings.TrimSuffix(glob, "/"), folder)
	return whole || nested && inside
}

// IdleGlobs returns the globs of opts.Only that are known to match no file of any
// calculation.
func IdleGlobs(store *omol.Store, opts Options) ([]string, error) {
	idle, anyLayout := slices.Clone(opts.Only), false
	for listing, err := range store.Indexed(opts.Tiers...) {
		if err != nil && len(idle) == len(opts.Only) {
			return nil, err
		} else if err != nil { // the dataset that cannot be read may have the rest
			return nil, nil
		}
		for _, layout := range listing.Layouts() {
			anyLayout = true
			for _, e := range allFiles(layout, opts.Density) {
				idle = slices.DeleteFunc(idle, e.matches)
			}
		}
		if len(idle) == 0 {
			break
		}
	}
	if !anyLayout {
		return nil, nil
	}
	return idle, nil
}
