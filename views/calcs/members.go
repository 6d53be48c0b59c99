package calcs

import (
	"errors"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// ScalarsName is the name of the file that has a calculation's scalars.
const ScalarsName = "scalars.json"

// Members are calculations of several datasets, numbered in the order of their
// paths in the tree. They are what batches are made of.
type Members struct {
	// Arrays are the paths, within a calculation, of the .npy files that some member may have.
	Arrays []string
	// HasScalars reports whether the members have the file [ScalarsName].
	HasScalars bool
	// Inputs are what decides who is a member, and the options that shape their files.
	Inputs source.Inputs

	view     *view
	datasets []memberDataset
	count    int64
}

type memberDataset struct {
	path    string
	listing *omol.Listing
	first   int64
}

// ListMembers returns the selected calculations that some sources have in a tier.
// They have the files that [New] gives them under the same options.
func ListMembers(store *omol.Store, opts Options, tier string, sources []*source.Source) (*Members, error) {
	m := &Members{view: &view{Options: opts}, Inputs: source.Shape(opts)}
	for dataset, err := range store.Datasets(tier) {
		if !slices.ContainsFunc(sources, dataset.IsFrom) || opts.Selection != nil && opts.Selection[dataset] == nil {
			continue
		}
		if err != nil {
			return nil, err
		}
		listing, err := opts.Selection.Listing(dataset)
		if err != nil {
			return nil, err
		}
		m.datasets = append(m.datasets, memberDataset{dataset.TreePath(), listing, m.count})
		m.count += int64(listing.Len())
		m.Inputs = m.Inputs.And(source.Shape(dataset.TreePath()), listing.Inputs())
		for _, layout := range listing.Layouts() {
			m.addFiles(m.view.files(layout))
		}
	}
	if m.count == 0 {
		m.Inputs = source.TimeOnly(store.Tier(tier).ModTime())
	}
	return m, nil
}

func (m *Members) addFiles(f *folder) {
	for _, e := range f.entries {
		switch {
		case e.folder != nil:
			m.addFiles(e.folder)
		case e.path == ScalarsName:
			m.HasScalars = true
		case e.array != nil && !slices.Contains(m.Arrays, e.path):
			m.Arrays = append(m.Arrays, e.path)
		}
	}
}

// Len returns the number of members.
func (m *Members) Len() int64 { return m.count }

// At returns the member that has a number.
func (m *Members) At(row int64) Member {
	d := &m.datasets[sort.Search(len(m.datasets), func(i int) bool { return m.datasets[i].first > row })-1]
	position := int(row - d.first)
	calc := d.listing.Calc(position)
	return Member{dataset: d, position: position, calc: calc, files: m.view.files(calc.Shard.Layout)}
}

// A Member is one of [Members].
type Member struct {
	dataset  *memberDataset
	position int
	calc     omol.Calc
	files    *folder
}

// Path returns the member's path in the tree.
func (m Member) Path() string { return m.dataset.path + "/" + m.dataset.listing.Name(m.position) }

// Origin identifies the calculation and the version of its shard.
func (m Member) Origin() string { return m.calc.Origin() }

// Has reports whether the member has the file at a path.
func (m Member) Has(path string) (bool, error) {
	if e := m.files.at(path); e != nil {
		return e.isPresent(m.calc)
	}
	return false, nil
}

// Array opens one of [Members.Arrays], or returns [views.ErrNotFound]. It also
// reports whether that is a matrix over basis functions, whose width differs from
// one calculation to the next.
func (m Member) Array(path string) (a omol.Array, overBasis bool, err error) {
	e := m.files.at(path)
	if e == nil {
		return a, false, views.ErrNotFound
	}
	a, err = e.open(m.calc)
	return a, e.overBasis, err
}

// Scalars returns the content and the inputs of the file [ScalarsName].
func (m Member) Scalars() ([]byte, source.Inputs, error) { return scalarsJSON(m.calc) }

// NBas returns the number of basis functions, or [omol.MissingInt], and its inputs.
func (m Member) NBas() (int64, source.Inputs, error) {
	shard := m.calc.Shard
	if column := shard.Layout.Column("nbas"); column != nil && !shard.Lacks(column) {
		nbas, inputs, err := m.calc.Int(column.Name)
		return nbas, inputs, shard.UnlessRewritten(err)
	}
	// A partial download may have a Fock matrix, whose size tells too.
	for _, spin := range shard.Layout.Spins {
		rows, err := m.calc.Rows(spin.Fock)
		if err == nil && rows > 0 {
			var fock omol.Array
			if fock, err = m.calc.Fock(spin); err == nil {
				return fock.Shape()[0], fock.Inputs, nil
			}
		}
		if err != nil && !errors.Is(err, omol.ErrNotDownloaded) {
			return 0, source.Inputs{}, err
		}
	}
	return omol.MissingInt, shard.Inputs(), nil
}
