package exported

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/job/pack"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views/calcs"
)

// The reference reader needs these quantities, and finds those by shell by
// their position. Any others follow them.
var (
	usualAtomColumns = strings.Fields(`mulliken_q mulliken_s loewdin_q loewdin_s mayer_NA mayer_ZA mayer_QA mayer_VA
		mayer_BVA mayer_FA npa_q npa_atom_core npa_atom_val npa_atom_ryd npa_spin`)
	usualShellColumns = strings.Fields("mulliken_shell_q mulliken_shell_s loewdin_shell_q loewdin_shell_s natural_config")
	usualPairs        = strings.Fields("mayer_bo loewdin_bo mulliken_ovlp")

	shellNames = strings.Split("spdfghiklm", "")
	spins      = []string{"a", "b"}
)

// A layout says which files make up the arrays that several files share.
type layout struct {
	// atomFloats and atomShells are the files of atom_f8 and atom_shell.
	atomFloats, atomShells []string
	template               *pack.Template
	served                 []string // the files that a store of this layout can serve
}

// layoutOf returns the layout of a calculation. Equal layouts are one.
func (f *Folder) layoutOf(c *calculation) (*layout, error) {
	l := &layout{}
	attributes, err := l.describe(c)
	if err != nil {
		return nil, err
	}
	dtypes, err := c.orbitalTypes()
	if err != nil {
		return nil, err
	}
	text := pyjson.Append(nil, attributes)
	key := fmt.Sprint(string(text), dtypes)
	if known, ok := f.layouts.Load(key); ok {
		return known.(*layout), nil
	}
	stored, err := omol.ParseLayout(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.files.at.path, err)
	}
	t := pack.Template{Labels: omol.LabelAttributes, Arrays: stored.StoredArrays()}
	l.served = calcs.FileNames(stored)
	for i, a := range t.Arrays {
		if dtype, ok := dtypes[a.Name]; ok {
			t.Arrays[i].DType = dtype
		}
	}
	for _, m := range attributes {
		t.Shared = append(t.Shared, pyjson.RawMember{Key: m.Key, Value: pyjson.Raw(pyjson.Append(nil, m.Value))})
	}
	l.template = f.templates.Get(t)
	f.layouts.Store(key, l)
	return l, nil
}

// describe fills in the layout's files, and returns the attributes of a shard
// that holds the calculation.
func (l *layout) describe(c *calculation) (pyjson.Object, error) {
	byAtom, byShell, shells, err := c.atomQuantities()
	if err != nil {
		return nil, err
	}
	var pairs, shellColumns []string
	for _, name := range c.stems(pairsFolder) {
		pairs = append(pairs, strings.TrimSuffix(strings.TrimSuffix(name, "_index"), "_value"))
	}
	if pairs = usualFirst(pairs, usualPairs); len(pairs) == 0 {
		return nil, lacks(c.files.at.path.String(), pairsFolder+"/")
	}
	l.atomFloats = []string{"coords.npy", "forces.npy"}
	for _, name := range byAtom {
		l.atomFloats = append(l.atomFloats, path.Join(atomsFolder, name+".npy"))
	}
	for _, name := range byShell {
		l.atomShells = append(l.atomShells, path.Join(atomsFolder, name+".npy"))
		for _, shell := range shells {
			shellColumns = append(shellColumns, name+"_"+shell)
		}
	}
	hasMatrices := c.files.at.hasMatrices
	attributes := pyjson.Object{
		{Key: "schema", Value: omol.Schema},
		{Key: "dataset", Value: c.scalars.dataset},
		{Key: "has_matrices", Value: hasMatrices},
		{Key: "atom_f8_cols", Value: append(strings.Fields("coords_x coords_y coords_z forces_x forces_y forces_z"), byAtom...)},
		{Key: "atom_shell_cols", Value: shellColumns},
		{Key: "shells", Value: shells},
		{Key: "pair_names", Value: pairs},
	}
	for _, name := range slices.Sorted(maps.Keys(tableArrays)) {
		if c.scalars.hasOrbitals || !strings.HasPrefix(name, "mo_") {
			attributes = append(attributes, pyjson.Member{Key: tableArrays[name], Value: c.scalars.tables[name].columns})
		}
	}
	switch {
	case c.scalars.hasOrbitals && !hasMatrices:
		return nil, fmt.Errorf("%s has orbitals, which p1 cannot hold", c.files.at.path)
	case c.scalars.hasOrbitals && c.files.has("C_a.npy"):
		attributes = append(attributes, pyjson.Member{Key: "mo_content", Value: "full"})
	case c.scalars.hasOrbitals:
		attributes = append(attributes, pyjson.Member{Key: "mo_content", Value: "occupied"})
	}
	return attributes, nil
}

// stems returns the names of the arrays in a folder of the calculation.
func (c *calculation) stems(folder string) []string {
	var stems []string
	for _, m := range c.files.members {
		if name, inside := strings.CutPrefix(m.name, folder+"/"); inside && isStamped(m.name) {
			stems = append(stems, strings.TrimSuffix(name, ".npy"))
		}
	}
	return stems
}

// usualFirst orders distinct names. If any is a usual one, the result has all the
// usual ones, so that a file which was lost is missed when it is opened.
func usualFirst(names, usual []string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(usual, name) })
	if len(others) == len(names) {
		return others
	}
	return slices.Concat(usual, others)
}

// atomQuantities sorts the files of atoms/ by whether they have a column for
// each shell, and names the shells.
func (c *calculation) atomQuantities() (byAtom, byShell, shells []string, err error) {
	stems := usualFirst(c.stems(atomsFolder), slices.Concat(usualAtomColumns, usualShellColumns))
	if len(stems) == 0 {
		return nil, nil, nil, lacks(c.files.at.path.String(), atomsFolder+"/")
	}
	for _, stem := range stems {
		name := path.Join(atomsFolder, stem+".npy")
		switch header, err := c.header(name); {
		case err != nil:
			return nil, nil, nil, err
		case len(header.Shape) != 2:
			byAtom = append(byAtom, stem)
		case header.Shape[1] > int64(len(shellNames)):
			return nil, nil, nil, fmt.Errorf("%s has %d shells, over the limit of %d", c.files.locate(name), header.Shape[1], len(shellNames))
		default:
			byShell, shells = append(byShell, stem), shellNames[:header.Shape[1]]
		}
	}
	return byAtom, byShell, shells, nil
}

// orbitalTypes returns the types of the arrays for which the schema allows
// several. A spin without orbitals takes those of the other.
func (c *calculation) orbitalTypes() (map[string]npy.DType, error) {
	dtypes := map[string]npy.DType{"mo_i": array.Int64, "mo_f8": array.Float64, "mo_flags": array.Int8}
	for _, quantity := range []struct {
		array, file string
		dtype       npy.DType
	}{{"cmo_", "C_occ_", array.Float32}, {"gbw_eps_", "gbw_eps_", array.Float64}, {"gbw_occ_", "gbw_occ_", array.Float64}} {
		for _, spin := range spins {
			if name := quantity.file + spin + ".npy"; c.files.has(name) {
				header, err := c.header(name)
				if err != nil {
					return nil, err
				}
				if quantity.dtype = header.DType; header.DType.Kind != npy.Float {
					return nil, fmt.Errorf("%s holds %v, want floating-point numbers", c.files.locate(name), header.DType)
				}
			}
			dtypes[quantity.array+spin] = quantity.dtype
		}
	}
	return dtypes, nil
}
