package derive

import (
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
)

// An extra is a set of files that a calculation has only on request.
type extra struct {
	name string
	// files returns the extra's files for a layout, given the layout's other arrays.
	files func(l *calc.Layout, arrays []File) []File
}

// densityName is the one name of --with that is not in extras, because each density is
// listed beside the other files of its spin, and not at the end.
const densityName = "density"

// extras are in the order of their files in a listing.
var extras = []extra{
	orderFolder(basis.ORCA),
	orderFolder(basis.PySCF, File{Path: "mol.json", Text: pyscfMolecule}),
	orderFolder(basis.E3NN, fromMolecule("positions.npy", calc.Plain, (*Molecule).e3nnPositions)),
	{"molden", moldenFiles},
	{"extxyz", func(*calc.Layout, []File) []File { return []File{{Path: "structure.extxyz", Text: structure}} }},
}

// Extras returns the names of --with that add files to a calculation.
func Extras() []string {
	names := []string{densityName}
	for _, e := range extras {
		names = append(names, e.name)
	}
	return names
}

// orderFolder returns the folder of the files in one order of basis functions.
func orderFolder(order basis.Order, own ...File) extra {
	return extra{order.String(), func(l *calc.Layout, arrays []File) (files []File) {
		if !l.HasBasis {
			return nil
		}
		for _, stored := range arrays {
			top, _, _ := strings.Cut(stored.Path, "/")
			_, isInOrderFolder := basis.ParseOrder(top)
			if stored.Form != calc.Plain && !isInOrderFolder {
				files = append(files, reorderedFile(stored, order))
			}
		}
		if !slices.ContainsFunc(files, func(f File) bool { return f.Path == calc.Overlap }) {
			files = append(files, fromMolecule(calc.Overlap, calc.Square, func(m *Molecule) calc.Array { return m.overlapMatrix(order) }))
		}
		files = slices.Concat(files, []File{
			fromMolecule("ao.npy", calc.Plain, func(m *Molecule) calc.Array { return m.functionTable(order) }),
			fromMolecule("atom_offsets.npy", calc.Plain, (*Molecule).atomOffsets),
		}, own)
		for i := range files {
			files[i].Path = order.String() + "/" + files[i].Path
		}
		return files
	}}
}

func fromMolecule(path string, form calc.Form, array func(*Molecule) calc.Array) File {
	return File{Path: path, Form: form, Array: func(c calc.Calc) (calc.Array, error) {
		m, err := MoleculeOf(c)
		if err != nil {
			return calc.Array{}, err
		}
		return m.guard(array(m)), nil
	}}
}

func reorderedFile(stored File, order basis.Order) File {
	return File{Path: stored.Path, Form: stored.Form, Present: stored.Present, Array: func(c calc.Calc) (calc.Array, error) {
		a, err := stored.Array(c)
		if err != nil {
			return a, err
		}
		m, err := MoleculeOf(c)
		if err != nil {
			return a, err
		}
		return m.guard(m.reordered(a, stored.Form, order)), nil
	}}
}
