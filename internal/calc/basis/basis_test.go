package basis

import (
	"math"
	"strings"
	"testing"
)

func in(t testing.TB, b *Basis, numbers []int16, angstrom ...float64) Molecule {
	t.Helper()
	m := molecule(t, numbers, angstrom)
	var err error
	if m.Set, err = b.On(numbers); err != nil {
		t.Fatal(err)
	}
	return m
}

// The values are PySCF's, for two hydrogen atoms that are 0.74 Å apart.
func TestEachBasisHasItsOwnIntegrals(t *testing.T) {
	for range 2 { // the second time from the tables that each has kept
		for name, want := range map[string]struct {
			functions int
			overlap   float64
		}{"def2-SVP": {10, 0.5707861162}, "def2tzvp": {12, 0.2686531072}, "omol25": {18, 0.2686531072}} {
			m := in(t, BuiltIn(name), []int16{1, 1}, 0, 0, 0, 0, 0, 0.74)
			if got := overlap(t, m, PySCF)[m.Len()/2]; m.Len() != want.functions || math.Abs(got-want.overlap) > 1e-8 {
				t.Errorf("%s has %d functions, and the first on each atom overlap by %v", name, m.Len(), got)
			}
		}
	}
}

func TestEveryBuiltInElementParses(t *testing.T) {
	for _, name := range BuiltInNames {
		for number := range int16(86) {
			isLanthanide := number+1 >= 58 && number+1 <= 71
			if e, err := BuiltIn(name).Element(number + 1); err != nil && !isLanthanide || err == nil && (e.CoreElectrons > 0) != (number >= 36) {
				t.Errorf("%s, element %d: %v", name, number+1, err)
			}
		}
	}
}

const generalContraction = `{"basis": {"H": [[0, 0, [4.0, 0.5, 0.0], [1.0, 0.5, 1.0]], [1, [0.8, 1.0]]]}, "ecp": {"H": []}}`

func TestAGeneralContractionHasAShellForEachColumn(t *testing.T) {
	b, err := Parse("own", []byte(generalContraction))
	if err != nil {
		t.Fatal(err)
	}
	m := in(t, b, []int16{1}, 0, 0, 0)
	if shells := m.Elements[0].Shells; m.Len() != 5 || len(shells) != 3 || len(shells[0].Primitives) != 2 || len(shells[1].Primitives) != 1 {
		t.Errorf("got %+v", shells)
	}
}

func TestBadBasisFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`[]`:                                                       "want {",
		`{"basis": "sto-3g"}`:                                      "want {",
		`{"H": [[0, [1, 1]]]}`:                                     "no elements",
		`{"basis": {"H1": [[0, [1, 1]]]}}`:                         `"H1"`,
		`{"basis": {"He": [[0, [1, 1]]]}}`:                         "no functions for the atomic number 1",
		`{"basis": {"H": "sto-3g"}}`:                               "spelt out",
		`{"basis": {"H": [[5, [1, 1]]]}}`:                          "l = 5, over the limit",
		`{"basis": {"H": [[0, [-1, 1]]]}}`:                         "exponent -1",
		`{"basis": {"H": [[0, [1, 0]]]}}`:                          "norm 0",
		`{"basis": {"H": [[0, [1, 1], [2]]]}}`:                     "shell 0",
		`{"basis": {"H": [[0, [1, 1]]]}, "ecp": {"H": "lanl2dz"}}`: "mol._ecp",
		`{"basis": {"H": [[0, [1` + strings.Repeat(", 1", maxShells+1) + `]]]}}`: "over the limit",
	} {
		b, err := Parse("own", []byte(text))
		if err == nil {
			_, err = b.Element(1)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnyOrderLeadsToAnyOther(t *testing.T) {
	m := cluster(t, 8, 26)
	n := m.Len()
	for _, stored := range Orders {
		for _, wanted := range Orders {
			have, want := overlap(t, m, stored), overlap(t, m, wanted)
			from, negated := m.Permutation(stored, wanted)
			for at := range want {
				i, j := at/n, at%n
				got := have[int(from[i])*n+int(from[j])]
				if negated[i] != negated[j] {
					got = -got
				}
				if got != want[at] {
					t.Fatalf("from %v to %v, element (%d, %d) is %v, want %v", stored, wanted, i, j, got, want[at])
				}
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(generalContraction))
	f.Fuzz(func(t *testing.T, text []byte) {
		if b, err := Parse("own", text); err == nil {
			if _, err := b.Element(1); err == nil {
				overlap(t, in(t, b, []int16{1, 1}, 0, 0, 0, 0, 0, 1), E3NN)
			}
		}
	})
}
