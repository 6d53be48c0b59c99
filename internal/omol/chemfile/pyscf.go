// Package chemfile writes a calculation in the text formats of chemistry
// programs: PySCF's arguments, Molden and extended XYZ.
package chemfile

import (
	"slices"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/basis"
)

// PySCF returns the keyword arguments of pyscf.gto.M as JSON. They spell out the
// basis, since PySCF's own of that name differs, and positions are in bohr,
// since PySCF's Å differs from ORCA's.
func PySCF(m basis.Molecule, charge, multiplicity int64) []byte {
	atoms, shells, ecps := []any{}, pyjson.Object{}, pyjson.Object{}
	for i, e := range m.Elements {
		symbol := omol.Symbol(e.Number)
		atoms = append(atoms, []any{symbol, m.Bohr[i][:]})
		if slices.Index(m.Elements, e) < i {
			continue
		}
		shells = append(shells, pyjson.Member{Key: symbol, Value: pyscfShells(e)})
		if e.ECP != nil {
			ecps = append(ecps, pyjson.Member{Key: symbol, Value: pyscfECP(e.ECP)})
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

// pyscfECP returns [core electrons, [[l, terms by power], ...]]. The local
// channel comes first, as l = −1.
func pyscfECP(ecp *basis.ECP) []any {
	local := len(ecp.Channels) - 1
	channels := []any{pyscfChannel(-1, ecp.Channels[local])}
	for l, terms := range ecp.Channels[:local] {
		channels = append(channels, pyscfChannel(l, terms))
	}
	return []any{ecp.CoreElectrons, channels}
}

func pyscfChannel(l int, terms []basis.ECPTerm) []any {
	var byPower []any
	for _, term := range terms {
		for len(byPower) <= term.Power {
			byPower = append(byPower, []any{})
		}
		byPower[term.Power] = append(byPower[term.Power].([]any), []float64{term.Exponent, term.Coefficient})
	}
	return []any{l, byPower}
}
