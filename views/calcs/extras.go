package calcs

import (
	"slices"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/basis"
	"github.com/shardfs/shardfs/internal/omol/chemfile"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// An extra is a set of files that a calculation has only on request.
type extra struct {
	name string
	// files returns them for a layout, given the files that it has so far.
	files func(l *omol.Layout, have []entry) []entry
}

// densityName is no row of extras, since each density is listed with its spin.
const densityName = "density"

// extras are in the order of their files in a listing.
var extras = []extra{
	orderFolder(basis.ORCA),
	orderFolder(basis.PySCF, entry{name: "mol.json", file: pyscfMolecule}),
	orderFolder(basis.E3NN, fromMolecule("positions.npy", (*omol.Molecule).E3NNPositions)),
	{"molden", moldenFiles},
	{"extxyz", func(*omol.Layout, []entry) []entry { return []entry{{name: "structure.extxyz", file: structure}} }},
}

// Extras returns the names that [Options.With] takes.
func Extras() []string {
	names := []string{densityName}
	for _, e := range extras {
		names = append(names, e.name)
	}
	return names
}

// orderFolder returns the folder of the files in one order of basis functions.
func orderFolder(order basis.Order, own ...entry) extra {
	return extra{order.String(), func(l *omol.Layout, have []entry) (files []entry) {
		if len(l.Spins) == 0 {
			return nil
		}
		for _, stored := range have {
			if stored.reorder != nil {
				files = append(files, reordered(stored, order))
			}
		}
		overlap := fromMolecule("overlap.npy", func(m *omol.Molecule) omol.Array { return m.OverlapMatrix(order) })
		overlap.overBasis = true
		files = slices.Concat(files, []entry{
			overlap,
			fromMolecule("ao.npy", func(m *omol.Molecule) omol.Array { return m.FunctionTable(order) }),
			fromMolecule("atom_offsets.npy", (*omol.Molecule).AtomOffsets),
		}, own)
		for i := range files {
			files[i].name = order.String() + "/" + files[i].name
		}
		return files
	}}
}

func fromMolecule(name string, array func(*omol.Molecule) omol.Array) entry {
	return entry{name: name, array: func(c omol.Calc) (omol.Array, error) {
		m, err := c.Molecule()
		if err != nil {
			return omol.Array{}, err
		}
		return array(m), nil
	}}
}

func reordered(stored entry, order basis.Order) entry {
	return entry{name: stored.name, present: stored.present, overBasis: true, array: func(c omol.Calc) (omol.Array, error) {
		a, err := stored.array(c)
		if err != nil {
			return a, err
		}
		m, err := c.Molecule()
		if err != nil {
			return a, err
		}
		return stored.reorder(m, a, order), nil
	}}
}

// A checkedFile opens only if its calculation is in ORCA's order. The check is
// left until then so that a listing need not read orbitals.
type checkedFile struct {
	tree.Made
	check func() error
}

// Open opens the file first, so that its prefetching runs beside the check.
func (f checkedFile) Open() (views.Handle, error) {
	handle, err := f.Made.Open()
	if err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		handle.Close()
		return nil, err
	}
	return handle, nil
}

func pyscfMolecule(c omol.Calc) (tree.Made, error) {
	m, err := c.Molecule()
	if err != nil {
		return nil, err
	}
	charge, multiplicity, inputs, err := chargeAndMultiplicity(c)
	if err != nil {
		return nil, err
	}
	if multiplicity < 1 {
		return nil, c.Shard.Damaged("scalar_i", "row %d has mult %d, so its spin is unknown", c.Row, multiplicity)
	}
	text := chemfile.PySCF(m.Molecule, charge, multiplicity)
	return checkedFile{tree.BytesFile(text, m.Inputs.And(inputs)), m.CheckOrder}, nil
}

// chargeAndMultiplicity gives a multiplicity that the shard lacks as missing.
// Both are in one array, and so have one time.
func chargeAndMultiplicity(c omol.Calc) (charge, multiplicity int64, inputs source.Inputs, err error) {
	charge, inputs, err = c.Int("charge")
	if multiplicity = omol.MissingInt; err == nil && c.Shard.Layout.Column("mult") != nil {
		multiplicity, _, err = c.Int("mult")
	}
	return charge, multiplicity, inputs, err
}

func moldenFiles(l *omol.Layout, _ []entry) []entry {
	if !l.HasOrbitals {
		return nil
	}
	hasCoefficients := func(c omol.Calc) (bool, error) {
		for _, spin := range l.Spins {
			if rows, err := c.Rows(spin.Coefficients); rows > 0 || err != nil {
				return rows > 0, err
			}
		}
		return false, nil
	}
	return []entry{{name: "orbitals.molden", present: hasCoefficients, file: molden}}
}

func molden(c omol.Calc) (tree.Made, error) {
	m, err := c.Molecule()
	if err != nil {
		return nil, err
	}
	spins, inputs, err := c.AllSpins()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(m.Elements, func(e *basis.Element) bool { return e.ECP != nil }) {
		inputs = inputs.And(source.Shape("charges less their ECPs"))
	}
	file := &tree.File{Content: chemfile.NewMolden(m.Molecule, spins), From: m.Inputs.And(inputs), Cache: c.Shard.Cache()}
	return checkedFile{file, m.CheckOrder}, nil
}

func structure(c omol.Calc) (tree.Made, error) {
	var s chemfile.Structure
	var parts [4]source.Inputs
	var err error
	if s.Geometry, parts[0], err = c.Geometry(); err != nil {
		return nil, err
	}
	if s.Forces, parts[1], err = omol.FieldValues[float64](c, c.Shard.Layout.Forces); err != nil {
		return nil, err
	}
	if s.Energy, parts[2], err = c.Float("e_total"); err != nil {
		return nil, err
	}
	if s.Charge, s.Multiplicity, parts[3], err = chargeAndMultiplicity(c); err != nil {
		return nil, err
	}
	id, err := c.Shard.Values(c.Shard.Layout.Column("calc_id"), c.Row, 1)
	if err != nil {
		return nil, err
	}
	s.ID = id.Texts[0]
	return tree.BytesFile(s.ExtXYZ(), source.Inputs{}.And(parts[:]...)), nil
}
