package calc

import (
	"slices"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
)

func TestSpellSymbol(t *testing.T) {
	for text, want := range map[string]string{
		"Fe": "Fe", "X": "X", "FE": "Fe", "c": "C", "CO": "Co", "Fe2+": "Fe", "26": "Fe",
		"Iron": "Fe", "sulphur": "S", "aluminum": "Al", "gold": "Au", "oganesson": "Og",
	} {
		if got := SpellSymbol(text); got != want {
			t.Errorf("%q is spelt %q, want %q", text, got, want)
		}
	}
}

func TestSpellFormula(t *testing.T) {
	for text, want := range map[string]string{
		"H2O": "H2O", "Co": "Co", "NH3": "H3N", "HCl": "ClH", "CH3OH": "CH4O", "C1H4": "CH4", "Fe(C5H5)2": "C10H10Fe",
		"K4[Fe(CN)6]": "C6FeK4N6", "h₂o": "H2O", "co2": "CO2", "nacl": "ClNa", "FECL3": "Cl3Fe", "OH-": "HO", "C6 H6": "C6H6",
		"water": "", "(H2O": "", "H2O)": "", "2H": "",
	} {
		if got := SpellFormula(text); got != want {
			t.Errorf("%q is spelt %q, want %q", text, got, want)
		}
	}
}

func TestHillOrder(t *testing.T) {
	for want, atoms := range map[string][]int16{"CH3Br": {1, 35, 1, 6, 1}, "ClH": {1, 17}} {
		if got := formula(compose(nil, atoms)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := []string{basis.Symbol(26), basis.Symbol(79), basis.Symbol(118), basis.Symbol(119), basis.Symbol(-1)}; !slices.Equal(got, []string{"Fe", "Au", "Og", "X", "X"}) {
		t.Errorf("got %q", got)
	}
}
