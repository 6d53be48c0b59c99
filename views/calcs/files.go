package calcs

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/basis"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// An entry is a file that a calculation may have, or a folder of them. It has
// one of array, file and folder.
type entry struct {
	name    string
	path    string                        // within the calculation; set once the entry is in a folder
	present func(omol.Calc) (bool, error) // nil if it always is
	array   func(omol.Calc) (omol.Array, error)
	file    func(omol.Calc) (tree.Made, error)
	folder  *folder
	measure measure // nil if the file has to be made to be measured
	// overBasis marks a matrix whose rows are basis functions.
	overBasis bool
	// reorder is set for such a matrix in the stored order.
	reorder func(*omol.Molecule, omol.Array, basis.Order) omol.Array
}

// allFiles is the table of a calculation's files, by path.
func allFiles(l *omol.Layout, with []string) []entry {
	files := []entry{
		{name: ScalarsName, file: text(scalarsJSON), measure: scalarsSizes},
		field("", l.AtomicNumbers),
		field("", l.Coords),
		field("", l.Forces),
		{name: "geometry.xyz", file: text(geometryXYZ), measure: geometrySizes},
	}
	for _, f := range l.Atoms {
		files = append(files, field("atoms/", f))
	}
	for _, f := range l.Pairs {
		files = append(files, field("pairs/", f))
	}
	for _, spin := range l.Spins {
		files = append(files, spinFiles(spin, l.HasOrbitals, slices.Contains(with, densityName))...)
	}
	for _, extra := range extras {
		if slices.Contains(with, extra.name) {
			files = append(files, extra.files(l, files)...)
		}
	}
	return files
}

func spinFiles(spin *omol.Spin, orbitals, density bool) []entry {
	stored := func(f omol.Field) presence {
		return func(c omol.Calc) (bool, error) {
			rows, err := c.Rows(f)
			return rows > 0, err
		}
	}
	asStored := func(f omol.Field, present presence, presentInRun func(omol.Run) ([]bool, error)) entry {
		e := field("", f)
		e.present, e.measure = present, e.measure.onlyWhere(presentInRun)
		return e
	}
	measured := func(e entry, pick func(omol.OrbitalSizes) []int64) entry {
		e.measure = npySizes(func(r omol.Run) ([]int64, error) {
			sizes, err := r.OrbitalSizes(spin)
			return pick(sizes), err
		})
		return e
	}
	haveOrbitals := func(r omol.Run) ([]bool, error) { return r.HasOrbitals(spin) }
	hasOrbitals := func(c omol.Calc) (bool, error) { return c.HasOrbitals(spin) }
	hasAllOrbitals := func(c omol.Calc) (bool, error) { return c.HasAllOrbitals(spin) }

	fock := square(computed("fock", spin, stored(spin.Fock), omol.Calc.Fock))
	fock.measure = npySizes(func(r omol.Run) ([]int64, error) { return r.FockSizes(spin) })
	files := []entry{
		asStored(spin.Energies, stored(spin.Energies), hasRows(spin.Energies)),
		asStored(spin.Occupations, stored(spin.Occupations), hasRows(spin.Occupations)),
		fock,
	}
	if orbitals {
		files = append(files,
			measured(columns(computed("C_occ", spin, hasOrbitals, omol.Calc.OccupiedOrbitals)), func(s omol.OrbitalSizes) []int64 { return s.Occupied }),
			asStored(spin.GBWEnergies, hasOrbitals, haveOrbitals),
			asStored(spin.GBWOccupations, hasOrbitals, haveOrbitals),
			measured(computed("cocc_occ", spin, hasOrbitals, omol.Calc.OccupiedOccupations), func(s omol.OrbitalSizes) []int64 { return s.OccupiedOccupations }),
			measured(columns(computed("C", spin, hasAllOrbitals, omol.Calc.AllOrbitals)), func(s omol.OrbitalSizes) []int64 { return s.All }))
	}
	if orbitals && density {
		files = append(files, square(computed("density", spin, hasOrbitals, omol.Calc.Density)))
	}
	return files
}

type presence = func(omol.Calc) (bool, error)

func computed(stem string, spin *omol.Spin, present presence, open func(omol.Calc, *omol.Spin) (omol.Array, error)) entry {
	return entry{name: stem + "_" + spin.Name + ".npy", present: present, array: func(c omol.Calc) (omol.Array, error) { return open(c, spin) }}
}

// square marks a matrix whose rows and columns are basis functions.
func square(e entry) entry {
	e.overBasis, e.reorder = true, (*omol.Molecule).ReorderedSquare
	return e
}

// columns marks a matrix whose columns are orbitals, and whose rows are basis functions.
func columns(e entry) entry {
	e.overBasis, e.reorder = true, (*omol.Molecule).ReorderedRows
	return e
}

func text(write func(omol.Calc) ([]byte, source.Inputs, error)) func(omol.Calc) (tree.Made, error) {
	return func(c omol.Calc) (tree.Made, error) {
		content, inputs, err := write(c)
		return tree.BytesFile(content, inputs), err
	}
}

func field(folder string, f omol.Field) entry {
	return entry{
		name:    folder + filename.Of(f.Name) + ".npy",
		array:   func(c omol.Calc) (omol.Array, error) { return c.Array(f) },
		measure: npySizes(func(r omol.Run) ([]int64, error) { return r.ArraySizes(f) }),
	}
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
	case e.file != nil:
		_, err = e.file(c)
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

// openFile is open for an entry that is not an array.
func (e *entry) openFile(c omol.Calc) (tree.Made, error) {
	var file tree.Made
	var err error
	if e.present != nil {
		var present bool
		if present, err = e.present(c); err == nil && !present {
			return nil, views.ErrNotFound
		}
	}
	if err == nil {
		file, err = e.file(c)
	}
	if errors.Is(err, omol.ErrNotDownloaded) {
		err = views.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

// A folder is the entries of one directory, for all calculations of a layout.
type folder struct {
	entries  []entry
	isNested bool // it lies in a calculation's own folder
	varies   bool // some entries are not always present
}

func (f *folder) find(name string) (int, error) {
	if i := slices.IndexFunc(f.entries, func(e entry) bool { return e.name == name }); i >= 0 {
		return i, nil
	}
	return 0, views.ErrNotFound
}

// at returns the entry at a path, or nil.
func (f *folder) at(path string) *entry {
	name, rest, nested := strings.Cut(path, "/")
	i, err := f.find(name)
	switch {
	case err != nil:
		return nil
	case nested:
		return f.entries[i].folder.at(rest)
	}
	return &f.entries[i]
}

func (f *folder) add(e entry) {
	name, rest, nested := strings.Cut(e.name, "/")
	i, err := f.find(name)
	switch {
	case !nested:
		f.entries, f.varies = append(f.entries, e), f.varies || e.present != nil
	case err != nil:
		f.entries = append(f.entries, entry{name: name, folder: &folder{isNested: true}})
		f.add(e)
	default:
		e.name = rest
		f.entries[i].folder.add(e)
	}
}

type folderKey struct {
	layout     *omol.Layout
	everything bool
}

// files returns the files that are served of a layout's calculations.
func (v *view) files(l *omol.Layout) *folder { return v.folderOf(l, false) }

func (v *view) folderOf(l *omol.Layout, everything bool) *folder {
	key := folderKey{l, everything}
	known, ok := v.layouts.Load(key)
	if !ok {
		top, opts := &folder{}, v.Options
		if everything {
			opts = opts.Unfiltered()
		}
		for _, e := range allFiles(l, opts.With) {
			if opts.Only == nil || slices.ContainsFunc(opts.Only, e.matches) {
				e.path = e.name
				top.add(e)
			}
		}
		known, _ = v.layouts.LoadOrStore(key, top)
	}
	return known.(*folder)
}

// FileNames returns the paths of all files that a calculation of a layout can have.
func FileNames(l *omol.Layout) (paths []string) {
	for _, e := range allFiles(l, Extras()) {
		paths = append(paths, e.name)
	}
	return paths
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
	// Indexing a dataset takes requests, so the chosen ones, which have an index, come first.
	for _, listing := range opts.Selection {
		idle = withoutMatched(idle, listing, opts.With)
	}
	if len(idle) == 0 {
		return nil, nil
	}
	highestFirst := slices.Clone(opts.Tiers)
	slices.Reverse(highestFirst) // it has all the files of the lower
	for listing, err := range store.Indexed(highestFirst...) {
		if err != nil && len(idle) == len(opts.Only) {
			return nil, err
		} else if err != nil { // the dataset that cannot be read may have the rest
			return nil, nil
		}
		anyLayout = anyLayout || len(listing.Layouts()) > 0
		if idle = withoutMatched(idle, listing, opts.With); len(idle) == 0 {
			break
		}
	}
	if !anyLayout {
		return nil, nil
	}
	return idle, nil
}

func withoutMatched(globs []string, listing *omol.Listing, with []string) []string {
	for _, layout := range listing.Layouts() {
		for _, e := range allFiles(layout, with) {
			globs = slices.DeleteFunc(globs, e.matches)
		}
	}
	return globs
}
