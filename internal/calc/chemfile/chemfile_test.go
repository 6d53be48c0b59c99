package chemfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc/basis"
)

// hydrogenIodide has an ECP and f functions.
func hydrogenIodide(t *testing.T) (m basis.Molecule) {
	t.Helper()
	var err1, err2 error
	m.Geometry, err1 = basis.NewGeometry([]int16{1, 53}, []float64{0, 0, 0, 0.5, -1e-7, 1.5}, math.NaN())
	m.Set, err2 = basis.BuiltIn(basis.OMol25).On([]int16{1, 53})
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestPySCFSpellsOutTheBasisAndTheECP(t *testing.T) {
	var got struct {
		Atom         json.RawMessage
		Unit         string
		Charge, Spin int
		Basis, ECP   map[string]json.RawMessage
	}
	if err := json.Unmarshal(PySCF(hydrogenIodide(t), -1, 2), &got); err != nil {
		t.Fatal(err)
	}
	if got.Unit != "Bohr" || got.Charge != -1 || got.Spin != 1 || len(got.Basis) != 2 || len(got.ECP) != 1 {
		t.Errorf("got %+v", got)
	}
	for want, text := range map[string]json.RawMessage{
		`[["H",[0.0,0.0,0.0]],["I",[0.94486306695,`:                 got.Atom,
		`[[0,[34.061341,0.0060251978],[5.1235746,0.045021094],[1.1`: got.Basis["H"],
		`[28,[[-1,[[],[],[[19.458609,-21.84204],`:                   got.ECP["I"],
	} {
		if !bytes.HasPrefix(text, []byte(want)) {
			t.Errorf("got %s, want it to start with %s", text, want)
		}
	}
}

func TestExtXYZHasASEsUnitsAndLeavesOutWhatIsMissing(t *testing.T) {
	nan := math.NaN()
	s := Structure{Geometry: hydrogenIodide(t).Geometry, ID: "HI_0_1", Energy: -2, Forces: []float64{0, 0, 1, 0, 0, -1}, Charge: new(int64), Multiplicity: 1}
	words := func() string { return strings.Join(strings.Fields(string(s.ExtXYZ())), " ") }
	want := `2 Properties=species:S:1:pos:R:3:forces:R:3 energy=-54.422772491976 charge=0 spin=1 calc_id=HI_0_1 pbc="F F F" H 0 0 0 0 0 51.42206`
	if got := words(); !strings.HasPrefix(got, want) {
		t.Errorf("got %s, want it to start with %s", got, want)
	}
	for energy, want := range map[float64]string{math.Inf(1): " energy=+Inf ", math.Inf(-1): " energy=-Inf "} {
		s.Energy = energy
		if got := words(); !strings.Contains(got, want) {
			t.Errorf("got %s, want%s", got, want)
		}
	}
	s.Energy, s.Forces, s.Multiplicity, s.Charge = nan, []float64{nan, nan, nan, nan, nan, nan}, -1, new(int64(-1))
	if got, want := words(), `2 Properties=species:S:1:pos:R:3 charge=-1 calc_id=HI_0_1 pbc="F F F" H 0 0 0 I 0.5 -1e-07 1.5`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIDsStayTextInExtXYZ(t *testing.T) {
	for id, want := range map[string]string{
		"OH_-1_1": `OH_-1_1`,
		"0012":    `"_JSON \"0012\""`,
		"T":       `"_JSON \"T\""`,
		"NaN":     `"_JSON \"NaN\""`,
		"":        `"_JSON \"\""`,
		"a=\"\n":  `"_JSON \"a=\\\"\\n\""`,
	} {
		if got := extxyzText(id); got != want {
			t.Errorf("%q is written as %s, want %s", id, got, want)
		}
	}
}

// testOrbitals has numbers of every width that a type can need.
func testOrbitals() []SpinOrbitals {
	orbitals := func(beta bool, values ...float64) SpinOrbitals {
		return SpinOrbitals{
			Beta: beta, Count: 3,
			Read: func(dst []float64, orbital int) error {
				for i := range dst {
					dst[i] = values[(i+orbital)%len(values)]
				}
				return nil
			},
			Level: func(orbital int) (float64, float64, error) { return values[orbital], 1, nil },
		}
	}
	alpha := orbitals(false, float64(float32(0.1)), -math.MaxFloat32, math.SmallestNonzeroFloat32, 0, math.Inf(-1))
	beta := orbitals(true, 1./3, -math.MaxFloat64, -math.SmallestNonzeroFloat64)
	alpha.DType, beta.DType = array.Float32, array.Float64
	return []SpinOrbitals{alpha, beta}
}

func TestMoldenKeepsEveryBitInAnyRange(t *testing.T) {
	m, spins := hydrogenIodide(t), testOrbitals()
	file := NewMolden(m, basis.ORCA, spins)
	whole, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt32))
	if err != nil || int64(len(whole)) != file.Size() {
		t.Fatalf("read %d of %d bytes: %v", len(whole), file.Size(), err)
	}
	header, orbitals, _ := strings.Cut(string(whole), "[MO]\n")
	if !strings.Contains(header, "\nH      1   1 ") || !strings.Contains(header, "\nI      2  25 ") || !strings.HasSuffix(header, "[5D]\n[7F]\n[9G]\n[core]\n2 : 28\n") {
		t.Errorf("the header is:\n%s", header)
	}
	from, negated := m.Permutation(basis.ORCA, basis.Molden)
	records, stored := strings.Split(orbitals, " Sym= A\n")[1:], make([]float64, m.Len())
	if len(records) != 6 {
		t.Fatalf("got %d orbitals", len(records))
	}
	for k, record := range records {
		spin, words := spins[k/3], strings.Fields(record)
		if err := spin.Read(stored, k%3); err != nil || (words[3] == "Beta") != spin.Beta || len(words) != 6+2*m.Len() {
			t.Fatalf("orbital %d is:\n%s", k, record)
		}
		for i := range stored {
			got, err := strconv.ParseFloat(words[7+2*i], 8*spin.DType.Size)
			if negated[i] {
				got = -got
			}
			if err != nil || got != stored[from[i]] || words[6+2*i] != strconv.Itoa(i+1) {
				t.Errorf("orbital %d has the line %q for %v", k, words[6+2*i:][:2], stored[from[i]])
			}
		}
	}
	if err := iotest.TestReader(io.NewSectionReader(file, 0, file.Size()), whole); err != nil {
		t.Error(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		off := rapid.IntRange(0, len(whole)).Draw(t, "off")
		part := make([]byte, rapid.IntRange(0, len(whole)-off).Draw(t, "size"))
		if n, err := file.ReadAt(part, int64(off)); n != len(part) || err != nil || !bytes.Equal(part, whole[off:][:n]) {
			t.Fatalf("got %d bytes, %v: %q", n, err, part)
		}
	})
}

func TestMoldenPassesOnAFailedRead(t *testing.T) {
	spins, failure := testOrbitals(), errors.New("cannot read")
	spins[1].Read = func([]float64, int) error { return failure }
	file := NewMolden(hydrogenIodide(t), basis.ORCA, spins)
	if _, err := file.ReadAt(make([]byte, file.Size()), 0); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
