package omol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/npy"
)

// The files rebuild*.go turn a calculation of the model, such as an exported one,
// back into OMol25's arrays. They refuse any calculation that a shard would not
// serve again as the same files.

// OMol25's reference reader needs these quantities, and finds the per-shell ones by
// position. So they come first and in this order, before any others.
var (
	usualAtomColumns = strings.Fields(`mulliken_q mulliken_s loewdin_q loewdin_s mayer_NA mayer_ZA mayer_QA mayer_VA
		mayer_BVA mayer_FA npa_q npa_atom_core npa_atom_val npa_atom_ryd npa_spin`)
	usualShellColumns = strings.Fields("mulliken_shell_q mulliken_shell_s loewdin_shell_q loewdin_shell_s natural_config")
	usualPairs        = strings.Fields("mayer_bo loewdin_bo mulliken_ovlp")

	shellNames = strings.Split("spdfghiklm", "")
)

// A rebuilder converts one calculation into OMol25's arrays.
type rebuilder struct {
	*contents
	grouped *groupedScalars
	// atomFloats and atomShells are the files of atom_f8 and atom_shell.
	atomFloats, atomShells []string
	used                   map[string]bool // the paths of the files that have been put into an array
}

// A missingFileError says that a calculation lacks a file that OMol25's schema
// needs.
type missingFileError struct{ error }

func (e missingFileError) Unwrap() error { return e.error }

// Unfit returns an [ErrNotFormat1] that names the calculation and the reason.
func Unfit(c calc.Calc, format string, args ...any) error {
	return fmt.Errorf("%w, so %w", c.Errorf(format, args...), ErrNotFormat1)
}

func (c *contents) unfit(format string, args ...any) error { return Unfit(c.Calc, format, args...) }

func (c *contents) lacks(name string) error { return missingFileError{c.unfit("has no %s", name)} }

func (e *Encoder) rebuild(c calc.Calc, quantities []calc.Quantity) (*Encoded, error) {
	all, err := e.openContents(c, quantities)
	if err != nil {
		return nil, err
	}
	if !all.layout.IsOMol25 {
		return nil, all.unfit("is not from OMol25")
	}
	encoded, err := e.rebuildArrays(&rebuilder{contents: all, used: make(map[string]bool)})
	if lack, isLack := errors.AsType[missingFileError](err); isLack && all.stamp.MayHaveLostFiles {
		cause := fmt.Errorf("the export %w, or was made with --only, and has no record to tell which: %w. Export it again", omission.ErrIncomplete, errors.New(lack.Error()))
		return nil, cmp.Or(e.Log.LeaveOut("this check", cause), err)
	}
	return encoded, err
}

func (e *Encoder) rebuildArrays(r *rebuilder) (encoded *Encoded, err error) {
	if r.grouped, err = groupScalars(rawMembers(r.scalars)); err != nil {
		return nil, r.unfit("has scalars of which %w", err)
	}
	template, err := e.templateOf(r)
	if err != nil {
		return nil, err
	}
	rows, readers := make([]int64, len(template.Arrays)), make([]rowsReader, len(template.Arrays))
	for i, a := range template.Arrays {
		if rows[i], readers[i], err = r.stored(a); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.arrays)) {
		if !r.used[name] {
			return nil, r.unfit("has the file %s", name)
		}
	}
	return &Encoded{
		Template: template, Labels: r.grouped.labels, Rows: rows, Stamp: r.stamp.Text, Inputs: r.inputs, IsLoose: true,
		Read: func(array int, dst []byte, first int64) error { return readers[array](dst, first) },
	}, nil
}

func (e *Encoder) templateOf(r *rebuilder) (*Template, error) {
	attributes, err := r.attributes()
	if err != nil {
		return nil, err
	}
	dtypes, text := r.orbitalTypes(), pyjson.Append(nil, attributes)
	key := fmt.Sprint(string(text), dtypes)
	if known, ok := e.rebuilt.Load(key); ok {
		return known.(*Template), nil
	}
	var s schema
	_ = json.Unmarshal(text, &s) // the attributes were built with the schema's types
	stored, err := newLayout(&s, "")
	if err != nil {
		return nil, r.unfit("%w", err)
	}
	t := Template{Format: 1, Arrays: stored.describeArrays(), shared: rawMembers(attributes), labels: labelAttributes}
	for i, a := range t.Arrays {
		t.Arrays[i].DType = cmp.Or(dtypes[a.Name], a.DType)
	}
	template := e.templates.get(t)
	e.rebuilt.Store(key, template)
	return template, nil
}

// attributes returns the attributes of a shard that holds the calculation. It also
// sets r.atomFloats and r.atomShells.
func (r *rebuilder) attributes() (pyjson.Object, error) {
	byAtom, byShell, shells, err := r.atomQuantities()
	if err != nil {
		return nil, err
	}
	var pairs, shellColumns []string
	for _, name := range r.stems(pairsFolder) {
		pairs = append(pairs, strings.TrimSuffix(strings.TrimSuffix(name, "_index"), "_value"))
	}
	pairs = usualFirst(pairs, usualPairs)
	if len(pairs) == 0 {
		return nil, r.lacks(pairsFolder + "/")
	}
	r.atomFloats = []string{calc.Coords, calc.Forces}
	for _, name := range byAtom {
		r.atomFloats = append(r.atomFloats, path.Join(atomsFolder, name+".npy"))
	}
	for _, name := range byShell {
		r.atomShells = append(r.atomShells, path.Join(atomsFolder, name+".npy"))
		for _, shell := range shells {
			shellColumns = append(shellColumns, name+"_"+shell)
		}
	}
	attributes := pyjson.Object{
		{Key: "schema", Value: omol25Schema},
		{Key: "dataset", Value: r.grouped.dataset},
		{Key: "has_matrices", Value: r.layout.HasBasis},
		{Key: "atom_f8_cols", Value: append(strings.Fields("coords_x coords_y coords_z forces_x forces_y forces_z"), byAtom...)},
		{Key: "atom_shell_cols", Value: shellColumns},
		{Key: "shells", Value: shells},
		{Key: "pair_names", Value: pairs},
	}
	for _, name := range slices.Sorted(maps.Keys(tableArrays)) {
		if r.grouped.hasOrbitals || !strings.HasPrefix(name, "mo_") {
			attributes = append(attributes, pyjson.Member{Key: tableArrays[name], Value: r.grouped.tables[name].columns})
		}
	}
	switch {
	case r.grouped.hasOrbitals && !r.layout.HasBasis:
		return nil, r.unfit("has orbitals in p1")
	case r.grouped.hasOrbitals && r.has(calc.Spins[0].AllOrbitals):
		attributes = append(attributes, pyjson.Member{Key: "mo_content", Value: "full"})
	case r.grouped.hasOrbitals:
		attributes = append(attributes, pyjson.Member{Key: "mo_content", Value: "occupied"})
	}
	return attributes, nil
}

func (c *contents) has(path string) bool { return c.arrays[path].Array != nil }

// stems returns the names of the arrays directly in a folder of the calculation.
func (c *contents) stems(folder string) (stems []string) {
	for name := range c.arrays {
		if path.Dir(name) == folder && calc.IsArray(name) {
			stems = append(stems, strings.TrimSuffix(path.Base(name), ".npy"))
		}
	}
	return stems
}

// usualFirst sorts names and removes duplicates. If any of them is in usual, the
// result starts with all of usual, so that a lost file is noticed later.
func usualFirst(names, usual []string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(usual, name) })
	if len(others) == len(names) {
		return others
	}
	return slices.Concat(usual, others)
}

// atomQuantities splits the files of atoms/ into those with one value for each atom
// and those with a column for each shell. It also returns the shells' names.
func (c *contents) atomQuantities() (byAtom, byShell, shells []string, err error) {
	stems := usualFirst(c.stems(atomsFolder), slices.Concat(usualAtomColumns, usualShellColumns))
	if len(stems) == 0 {
		return nil, nil, nil, c.lacks(atomsFolder + "/")
	}
	for _, stem := range stems {
		name := path.Join(atomsFolder, stem+".npy")
		if !c.has(name) {
			return nil, nil, nil, c.lacks(name)
		}
		switch shape := c.arrays[name].Shape(); {
		case len(shape) != 2:
			byAtom = append(byAtom, stem)
		case shape[1] > int64(len(shellNames)):
			return nil, nil, nil, c.unfit("has %d shells in %s", shape[1], name)
		default:
			byShell, shells = append(byShell, stem), shellNames[:shape[1]]
		}
	}
	return byAtom, byShell, shells, nil
}

// orbitalTypes returns the types of the orbitals' arrays, for which the schema
// allows several. If there are no beta orbitals, their arrays get the alpha types.
func (c *contents) orbitalTypes() map[string]npy.DType {
	dtypes := map[string]npy.DType{"mo_i": array.Int64, "mo_f8": array.Float64, "mo_flags": array.Int8}
	for _, q := range []struct {
		array, file string
		dtype       npy.DType
	}{{"cmo_", "C_occ_", array.Float32}, {"gbw_eps_", "gbw_eps_", array.Float64}, {"gbw_occ_", "gbw_occ_", array.Float64}} {
		for _, s := range calc.Spins {
			if name := q.file + s.Name + ".npy"; c.has(name) && c.arrays[name].DType().Kind == npy.Float {
				q.dtype = c.arrays[name].DType()
			}
			dtypes[q.array+s.Name] = q.dtype
		}
	}
	return dtypes
}
