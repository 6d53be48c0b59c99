package basis

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func lookup(number int16) *Element {
	e, _ := BuiltIn(OMol25).Element(number)
	return e
}

func TestElementsHaveTheShellsOfOMol25(t *testing.T) {
	letters := func(number int16, order Order) (text string) {
		for _, s := range lookup(number).ShellsIn(order) {
			text += ShellLetters[s.L : s.L+1]
		}
		return text
	}
	for _, c := range []struct {
		number int16
		order  Order
		want   string
	}{{1, ORCA, "ssspp"}, {8, ORCA, "ssssspppddfspd"}, {26, ORCA, "sssssspppdddpdfp"}, {8, E3NN, "ssssssppppdddf"}} {
		if got := letters(c.number, c.order); got != c.want {
			t.Errorf("element %d in %v's order has the shells %s, want %s", c.number, c.order, got, c.want)
		}
	}
	if lookup(0) != nil || lookup(87) != nil {
		t.Fatal("the basis has more than 86 elements")
	}
	unsorted := 0
	for i := range 86 {
		e := lookup(int16(i + 1))
		shells := letters(e.Number, ORCA)
		if int(e.Number) != i+1 || len(shells) > maxShells || (e.ECP != "") != (e.Number > 36) || strings.Contains(shells, "g") != (e.Number >= 58 && e.Number <= 71) {
			t.Errorf("element %d has the number %d, the shells %s and the ECP %v", i+1, e.Number, shells, e.ECP)
		}
		if e.Number <= 83 && letters(e.Number, ORCA) != letters(e.Number, PySCF) {
			unsorted++
		}
	}
	if unsorted != 50 {
		t.Errorf("%d of the elements up to bismuth have unsorted shells, want 50", unsorted)
	}
}

func TestOrdersListMAndSigns(t *testing.T) {
	for order, want := range map[Order]struct{ p, f, negated []int }{
		ORCA:   {[]int{0, 1, -1}, []int{0, 1, -1, 2, -2, 3, -3}, nil},
		PySCF:  {[]int{1, -1, 0}, []int{-3, -2, -1, 0, 1, 2, 3}, []int{-3, 3}},
		E3NN:   {[]int{-1, 0, 1}, []int{-3, -2, -1, 0, 1, 2, 3}, []int{-3, 3}},
		Molden: {[]int{1, -1, 0}, []int{0, 1, -1, 2, -2, 3, -3}, []int{3, -3}},
	} {
		var byL [maxL + 1][]int
		var negated []int
		stored := lookup(8).Functions(ORCA)
		for _, f := range lookup(8).Functions(order) {
			byL[f.L] = append(byL[f.L], f.M)
			if f.Negated {
				negated = append(negated, f.M)
			}
			if s := stored[f.InORCA]; s.M != f.M || lookup(8).ShellsIn(ORCA)[s.Shell] != lookup(8).ShellsIn(order)[f.Shell] {
				t.Errorf("%v: %+v is not the stored %+v", order, f, s)
			}
		}
		if !slices.Equal(byL[1][:3], want.p) || !slices.Equal(byL[3], want.f) || !slices.Equal(negated, want.negated) {
			t.Errorf("%v: p is %v, f is %v, and %v are negated", order, byL[1][:3], byL[3], negated)
		}
	}
}

func TestUnitOfLengthFollowsFromTheNuclearRepulsion(t *testing.T) {
	// Hydrogen iodide, 2 apart. Iodine's ECP leaves it a charge of 25.
	numbers, coords := []int16{1, 53}, []float64{0, 0, 1, 0, 0, 3}
	const ifBohr, ifAngstrom = 12.5, 12.5 / BohrPerAngstrom
	for _, c := range []struct {
		repulsion float64
		inBohr    bool
	}{{ifBohr, true}, {ifBohr * 1.00009, true}, {ifAngstrom, false}, {math.NaN(), false}} {
		g, err := NewGeometry(numbers, coords, c.repulsion)
		if err != nil {
			t.Fatal(err)
		}
		angstrom, bohr := 1.0, BohrPerAngstrom
		if c.inBohr {
			angstrom, bohr = 1/bohr, 1
		}
		if g.Angstrom[0][2] != angstrom || g.Bohr[0][2] != bohr {
			t.Errorf("with the repulsion %v, z is %v Å and %v bohr", c.repulsion, g.Angstrom[0][2], g.Bohr[0][2])
		}
	}
	for _, repulsion := range []float64{ifBohr * 1.0002, 53.0 / 2, 0, math.Inf(1)} {
		if _, err := NewGeometry(numbers, coords, repulsion); err == nil || !strings.Contains(err.Error(), "damaged geometry") {
			t.Errorf("with the repulsion %v: got %v", repulsion, err)
		}
	}
	if g, err := NewGeometry([]int16{3}, []float64{1, 2, 3}, 0); err != nil || g.Angstrom[0] != [3]float64{1, 2, 3} {
		t.Errorf("a single atom is not in Å: %v, %v", g, err)
	}
}

func TestBadAtomsAreRefused(t *testing.T) {
	_, missing := NewGeometry([]int16{1}, []float64{0, math.NaN(), 0}, math.NaN())
	_, many := NewGeometry(make([]int16, MaxAtoms+1), make([]float64, 3*MaxAtoms+3), math.NaN())
	_, francium := BuiltIn(OMol25).On([]int16{1, 87})
	for want, err := range map[string]error{"no position for atom 0": missing, "over the limit": many, "omol25 has no functions for the atomic number 87": francium} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
