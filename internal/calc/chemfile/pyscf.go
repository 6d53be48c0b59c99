// Package chemfile writes a calculation in the text formats of chemistry
// programs: PySCF's arguments, Molden and extended XYZ.
package chemfile

import (
	"slices"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// PySCF returns the keyword arguments of pyscf.gto.M as JSON. The basis is written
// out, since PySCF's basis of the same name differs. Positions are in bohr, since
// PySCF and ORCA convert from Å with different constants.
func PySCF(m basis.Molecule, charge, multiplicity int64) []byte {
	atoms, shells, ecps := []any{}, pyjson.Object{}, pyjson.Object{}
	for i, e := range m.Elements {
		symbol := basis.Symbol(e.Number)
		atoms = append(atoms, []any{symbol, m.Bohr[i][:]})
		if slices.Index(m.Elements, e) < i {
			continue
		}
		shells = append(shells, pyjson.Member{Key: symbol, Value: pyscfShells(e)})
		if e.ECP != "" {
			ecps = append(ecps, pyjson.Member{Key: symbol, Value: e.ECP})
		}
	}
	return append(pyjson.Append(nil, pyjson.Object{
		{Key: "atom", Value: atoms},
		{Key: "unit", Value: "Bohr"},
		{Key: "charge", Value: charge},
		{Key: "spin", Value: multiplicity - 1},
		{Key: "basis", Value: shells},
		{Key: "ecp", Value: ecps},
	}), '\n')
}

// pyscfShells returns [l, [exponent, coefficient], ...] for each shell.
func pyscfShells(e *basis.Element) (shells []any) {
	for _, s := range e.ShellsIn(basis.PySCF) {
		shell := []any{s.L}
		for _, p := range s.Primitives {
			shell = append(shell, []float64{p.Exponent, p.Coefficient})
		}
		shells = append(shells, shell)
	}
	return shells
}
