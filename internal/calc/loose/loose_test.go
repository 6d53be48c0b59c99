package loose

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/source/survey"
)

func open(into *calc.Store, top *survey.Folder) (map[string]calc.Folder, error) {
	s, err := Open(into, top, Options{Name: "d", IsNamed: true, CheckWhole: true})
	return s.Tiers, err
}

func TestConformance(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, path string, v calctest.Values){
		"npz": func(t *testing.T, path string, v calctest.Values) { v.Save(t, path+".npz") },
		"capitals": func(t *testing.T, path string, v calctest.Values) {
			calctest.WriteFile(t, path+".NPZ", v.NPZ(t, zip.Store))
		},
		"compressed": func(t *testing.T, path string, v calctest.Values) {
			calctest.WriteFile(t, path+".npz", v.NPZ(t, zip.Deflate))
		},
		"folders": func(t *testing.T, path string, v calctest.Values) { v.Save(t, path) },
	} {
		t.Run(name, func(t *testing.T) {
			calctest.Conformance(t, open, func(t *testing.T, dir string, calcs []storetest.Calc) {
				for _, c := range calcs {
					save(t, filepath.Join(dir, c.ID), calctest.ValuesOf(c))
				}
			})
		})
	}
}

// energies returns the sum of a column, and how many files it took to open for it.
func energies(t *testing.T, dir, indexDir string) (sum float64, opens int64) {
	root := sourcetest.Open(t, dir, 64<<20)
	store := calctest.Store(t, open, root, sourcetest.NewLog().Log, calc.Options{IndexDir: indexDir})
	err := store.EachListing(nil, calc.Tiers, func(_ *calc.Dataset, listing *calc.Listing) error {
		if opened := root.Source().Counts().Opens; opened > 0 {
			return fmt.Errorf("the listing has opened %d files", opened)
		}
		for _, run := range listing.Runs(0, listing.Len()) {
			values, err := run.Values(calc.TotalEnergy)
			if err != nil {
				return err
			}
			for _, energy := range values.Floats {
				sum += energy
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return sum, root.Source().Counts().Opens
}

func TestOnlyFilesThatHaveChangedAreReadAgain(t *testing.T) {
	const count = 3000 // enough for several shards
	dir, indexDir := t.TempDir(), t.TempDir()
	values := calctest.ValuesOf(storetest.Calc{NBas: 1, Atoms: []int16{1}, Energy: 1})
	content := values.NPZ(t, zip.Store)
	for i := range count {
		calctest.WriteFile(t, fmt.Sprintf("%s/%d.npz", dir, i), content)
	}
	expect := func(want float64, wantOpens int64) {
		t.Helper()
		if sum, opens := energies(t, dir, indexDir); sum != want || opens != wantOpens {
			t.Errorf("got %v from %d files, want %v from %d", sum, opens, want, wantOpens)
		}
	}
	expect(count, count)
	expect(count, 0)
	values.With(calctest.Values{"e_total": 3.0}).Save(t, dir+"/7.npz")
	values.Save(t, dir+"/1500b.npz")
	expect(count+3, 2)

	saved, err := filepath.Glob(indexDir + "/*")
	if err != nil || len(saved) < 2 {
		t.Fatalf("the index is %q, %v", saved, err)
	}
	for _, path := range saved {
		if err := os.Truncate(path, 100); err != nil {
			t.Fatal(err)
		}
	}
	expect(count+3, count+1)
}

func FuzzNPZ(f *testing.F) {
	f.Add(calctest.ValuesOf(storetest.Calc{NBas: 5, Atoms: []int16{1}}).With(calctest.Values{
		"basis": "def2-svp", "order": "e3nn", "length_unit": "bohr", "scalars.json": []byte(`{"mo": {"flags": {"ok": true}}, "v": [1, NaN]}`),
	}).NPZ(f, zip.Store))
	f.Add(calctest.Molecule(f, basis.BuiltIn("def2-svp"), basis.PySCF).With(calctest.Values{"fock_a": nil}).NPZ(f, zip.Deflate))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		calctest.WriteFile(t, dir+"/a.npz", content)
		store := calctest.Store(t, open, sourcetest.Open(t, dir, 16<<20), sourcetest.NewLog().Log, calc.Options{})
		_ = store.EachListing(nil, calc.Tiers, func(_ *calc.Dataset, listing *calc.Listing) error { // only a panic fails the test
			c := listing.Calc(0)
			layout, err := c.Layout()
			if err != nil {
				return err
			}
			for _, file := range derive.Files(layout, derive.Extras()) {
				if file.Array == nil {
					_ = file.Check(c)
				} else if a, err := file.Array(c); err == nil {
					_ = a.Read(make([]byte, min(array.Count(a.Shape()), 4)*int64(a.DType().Size)), 0)
				}
			}
			return nil
		})
	})
}
