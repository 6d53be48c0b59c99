package calcs

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// Members are calculations of several datasets, numbered in the order of their
// paths in the tree. They are what batches are made of.
type Members struct {
	// Arrays are the paths, within a calculation, of the .npy files that some member may have.
	Arrays []string
	// HasScalars reports whether the members have the file [calc.ScalarsName].
	HasScalars bool
	// Inputs determine which calculations are members. Shape is the digest of the options that
	// change their files.
	Inputs, Shape source.Inputs

	view     *view
	datasets []memberDataset
	count    int64
}

type memberDataset struct {
	path    string
	listing *calc.Listing
	first   int64
}

// ListMembers returns the selected calculations that some sources have in a tier.
// They have the files that [New] gives them under the same options.
func ListMembers(store *calc.Store, opts Options, tier string, sources []*source.Source) (*Members, error) {
	m := &Members{view: &view{Options: opts}, Shape: source.Shape(opts)}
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
		inputs, inputsErr := listing.Inputs()
		layouts, err := listing.Layouts()
		if err := cmp.Or(inputsErr, err); err != nil {
			return nil, err
		}
		m.Inputs = m.Inputs.And(source.Shape(dataset.TreePath()), inputs)
		for _, layout := range layouts {
			m.addFiles(m.view.files(layout))
		}
	}
	if m.count == 0 {
		m.Inputs = source.TimeOnly(store.Tier(tier).ModTime())
	}
	return m, nil
}

func (m *Members) addFiles(f *folder) {
	for e := range f.Files {
		switch {
		case e.Path == calc.ScalarsName:
			m.HasScalars = true
		case e.Array != nil && !slices.Contains(m.Arrays, e.Path):
			m.Arrays = append(m.Arrays, e.Path)
		}
	}
}

// Len returns the number of members.
func (m *Members) Len() int64 { return m.count }

// At returns the member with the given number.
func (m *Members) At(row int64) Member {
	d := &m.datasets[sort.Search(len(m.datasets), func(i int) bool { return m.datasets[i].first > row })-1]
	position := int(row - d.first)
	return Member{dataset: d, position: position, calc: d.listing.Calc(position), view: m.view}
}

// NBas returns the number of basis functions of each member, and the inputs of those.
// It reads a column for each shard, and fails if any number is unknown.
func (m *Members) NBas() ([]int32, source.Inputs, error) {
	type task struct {
		run   calc.Run
		first int64
	}
	var tasks []task
	for _, d := range m.datasets {
		for _, run := range d.listing.Runs(0, d.listing.Len()) {
			tasks = append(tasks, task{run, d.first + int64(run.From)})
		}
	}
	nbas, inputs := make([]int32, m.count), make([]source.Inputs, len(tasks))
	err := parallel.For(len(tasks), parallel.IO, func(i int) (err error) {
		inputs[i], err = m.readNBas(nbas, tasks[i].run, tasks[i].first)
		return err
	})
	return nbas, source.Inputs{}.And(inputs...), err
}

// readNBas fills in the members of a run, whose numbers start at first.
func (m *Members) readNBas(nbas []int32, run calc.Run, first int64) (inputs source.Inputs, err error) {
	isSound := func(n int64) bool { return n > 0 && n <= calc.MaxBasis }
	column, err := run.Values(calc.NBas)
	if err == nil {
		inputs, err = run.ColumnInputs(calc.NBas)
	}
	if err != nil && !calc.IsAbsent(err) {
		return inputs, err
	}
	hasColumn := err == nil && column.Kind == calc.Int
	for i := range run.Len() {
		row := first + int64(i)
		if hasColumn && !column.IsMissing(i) && isSound(column.Ints[i]) {
			nbas[row] = int32(column.Ints[i])
			continue
		}
		n, own, err := m.At(row).NBas() // this can use the Fock matrix instead, or gives a precise error
		if err != nil {
			return inputs, err
		}
		if !isSound(n) {
			return inputs, fmt.Errorf("%s has no known nbas. Leave it out with --where 'nbas > 0'", m.At(row).Path())
		}
		nbas[row], inputs = int32(n), inputs.And(own)
	}
	return inputs, nil
}

// A Member is one of [Members].
type Member struct {
	dataset  *memberDataset
	position int
	calc     calc.Calc
	view     *view
}

// Path returns the member's path in the tree.
func (m Member) Path() string { return m.dataset.path + "/" + m.dataset.listing.Name(m.position) }

// Origin identifies the calculation and its version.
func (m Member) Origin() string { return m.calc.Shard.Origin(m.calc.Row) }

// Has reports whether the member has the file at a path.
func (m Member) Has(path string) (bool, error) {
	f, err := m.view.filesOf(m.calc)
	if err != nil || f.At(path) == nil {
		return false, err
	}
	return f.At(path).IsPresent(m.calc)
}

// Array opens one of [Members.Arrays], or returns [views.ErrNotFound]. It also
// reports whether that is a matrix over basis functions, whose width differs from
// one calculation to the next.
func (m Member) Array(path string) (a calc.Array, overBasis bool, err error) {
	f, err := m.view.filesOf(m.calc)
	if err != nil {
		return a, false, err
	}
	e := f.At(path)
	if e == nil {
		return a, false, views.ErrNotFound
	}
	a, err = e.open(m.calc)
	return a, e.Form != calc.Plain, err
}

// Scalars returns the content and the inputs of the file [calc.ScalarsName].
func (m Member) Scalars() ([]byte, source.Inputs, error) { return derive.Scalars(m.calc) }

// NBas returns the number of basis functions, or [calc.MissingInt], and its inputs.
func (m Member) NBas() (int64, source.Inputs, error) {
	nbas, inputs, err := m.calc.Value(calc.NBas)
	if err == nil && nbas.At(0) != nil || err != nil && !calc.IsAbsent(err) {
		return nbas.Ints[0], inputs, err
	}
	// A partial download may lack nbas but have a Fock matrix, whose shape gives it.
	for _, spin := range calc.Spins {
		if fock, err := m.calc.Array(spin.Fock); err == nil {
			return fock.Shape()[0], fock.Inputs, nil
		} else if !calc.IsAbsent(err) {
			return 0, inputs, err
		}
	}
	inputs, err = m.calc.Shard.Version(m.calc.Row, 1)
	return calc.MissingInt, inputs, err
}
