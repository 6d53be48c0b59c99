package query

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

// runOnFew selects from water, anion and iron.
func runOnFew(t *testing.T, root string, where ...string) outcome {
	return run(t, root, Query{Where: where, Datasets: []string{"few"}})
}

func TestEveryExpressionMustHold(t *testing.T) {
	if got := runOnFew(t, writeStore(t), "nbas > 2", "nbas < 6 || charge < 0 // a comment"); !slices.Equal(got.names, []string{"water"}) {
		t.Errorf("got %q, %v", got.names, got.err)
	}
}

func TestRangesHoldFloats(t *testing.T) {
	root := writeStore(t)
	for where, want := range map[string]string{
		`e_total / 7 in -11..-10`:                                 "water",
		`e_total in -76.5..-75.5`:                                 "water",
		`e_total in -76..-76.0`:                                   "water",
		`e_total in -50..-100`:                                    "",
		`e_total not in -100.5..-50`:                              "anion " + iron,
		`nbas in 1.5..4.5`:                                        "water anion",
		`nbas in 0..1000000000000`:                                "water anion " + iron,
		`naux + 0.5 in -5..5`:                                     iron,
		`naux not in -5..5`:                                       "water anion",
		`nbas in naux..100`:                                       iron,
		`charge in -1..0`:                                         "water anion",
		`let r = -10.9..-10.8; e_total / 7 in r`:                  "water",
		`let r = 1..3; let s = r; nbas / 4 in s && len(r) == 3`:   "water " + iron,
		`nbas / 4 in (is_uhf ? 1..2 : charge < 0 ? [0.5] : 2..3)`: "anion " + iron,
		`any([nbas / 4], # in 1.1..2)`:                            iron,
		`any([1], let r = #..2; any([nbas / 4], # in r))`:         "water " + iron,
		`any(3..4, # == nbas)`:                                    "water",
		`(let n = naux + 0; n < 1) || (let n = nbas + 0; n > 5)`:  iron,
	} {
		if got := runOnFew(t, root, where); got.err != nil || !slices.Equal(got.names, strings.Fields(want)) {
			t.Errorf("%s: got %q, %v", where, got.names, got.err)
		}
	}
}

func TestAMissingNumberSatisfiesNoComparison(t *testing.T) {
	root := writeStore(t)
	// The anion has neither, and the datasets other than few lack mo.nocc_a.
	for _, column := range []string{"naux", "e_total", "dipole[0]", `[naux][0]`, "({a: naux}.a)", "(is_uhf ? naux : naux)", "first([naux])"} {
		for _, form := range []string{
			"%s < 1e9", "%s > -1e9", "%s != 12345", "%s in -1e9..1e9", "all([%s], # < 1e9)", "any([0], %s + # < 1e9)", "let x = %s; x * 0 == 0",
			"max(%s, 1) < 1e9", "min([1, %s]) < 1e9", "median([%s, 1, 2]) < 1e9", "sum([%s]) < 1e9", "int(%s) %% 2 < 2", "bitand(int(%s), 1) < 2",
			"%s != nil", "(%s ?? 1e10) < 1e9",
		} {
			where := fmt.Sprintf(form, column)
			if got := runOnFew(t, root, where); got.err != nil || !slices.Equal(got.names, []string{"water", iron}) {
				t.Errorf("%s: got %q, %v", where, got.names, got.err)
			}
		}
	}
	for _, where := range []string{"mo?.nocc_a < 100", `mo["nocc_a"] in [0, 1, 3]`, "mo.nocc_a not in [-1]", "mo.nocc_a != -1"} {
		if got := run(t, root, Query{Where: []string{where}}); len(got.names) != 3 {
			t.Errorf("%s: got %q, %v", where, got.names, got.err)
		}
	}
	storetest.Shard{Calcs: storetest.Calcs("m", 1, 2), Attributes: map[string]any{"scalar_i_cols": []string{"naux", "nbas", "other"}}}.Write(t, root+"/p2/more/nested/s.zarr")
	if got := run(t, root, Query{Where: []string{"charge == -1"}}); !slices.Equal(got.names, []string{"anion"}) {
		t.Errorf("a shard without charges gives %q, %v", got.names, got.err)
	}
}

func TestHashIsTheStartOfSHA256(t *testing.T) {
	root := writeStore(t)
	// The SHA-256 of "abc" starts with ba7816bf8f01cfea, and that of "water" with 0f4168490e38b844.
	for where, want := range map[string]int{
		fmt.Sprintf(`hash("abc") * 2**53 == %d`, uint64(0xba7816bf8f01cfea)>>11):   3,
		fmt.Sprintf(`hash(calc_id) * 2**53 == %d`, uint64(0x0f4168490e38b844)>>11): 1,
		`let hash = nbas + 1; hash == 5 && (formula | hash()) == hash("H2O")`:      1,
	} {
		if got := runOnFew(t, root, where); got.err != nil || len(got.names) != want {
			t.Errorf("%s: got %q, %v", where, got.names, got.err)
		}
	}
	for _, where := range []string{"hash(nbas) < 1", "hash() < 1", "any([nbas, nil], hash(#) < 1)"} {
		if err := runOnFew(t, root, where).err; !isMistake(err) {
			t.Errorf("%s: got %v", where, err)
		}
	}
}

func TestMisspeltTextsAreRefused(t *testing.T) {
	root := writeStore(t)
	for want, expressions := range map[string][]string{
		`Write "Fe"`: {
			`"FE" in elements`, `"FE" not in elements`, `any(elements, # == "FE")`, `all(elements, "FE" != #)`,
			`any(elements, # in ["C", "FE"])`, `any(["FE"], # in elements)`, `elements[0] == "FE"`, `elements == ["C", "FE"]`,
			`let m = "FE"; let e = elements; m in e`, `let metals = ["FE"]; any(elements, let e = #; any(metals, # == e))`,
			`"FE" in filter(elements, # != "C")`, `(is_uhf ? "FE" : "C") in elements`, `elements | map(#) | any(# == "FE")`,
			`any(split("C FE", " "), # in elements)`, `let t = {metal: "FE"}; t.metal in elements`,
		},
		`Write "H3N"`: {
			`formula == "NH3"`, `"NH3" != formula`, `formula in ["H2O", "NH3"]`, `formula not in ["NH3"]`,
			`let f = formula; let wanted = ["NH3"]; any(wanted, f == #)`, `formula in {"NH3": 1}`,
		},
		`"water", which is no formula`: {`formula == "water"`},
		`Write ["H", "O"]`:             {`elements != ["O", "H"]`},
		`looks for "LI"`:               {`formula not contains "LI"`, `!(formula startsWith "LI")`},
		`Write "few"`:                  {`dataset == "fev"`, `dataset != "Few"`, `dataset not in ["few", "p2/few"]`},
		`use --dataset`:                {`dataset != "closed_shell"`},
		`Write "UHF"`:                  {`hftyp != "uhf"`},
	} {
		for _, where := range expressions {
			if got := runOnFew(t, root, where); !isMistake(got.err) || !strings.Contains(got.err.Error(), want) {
				t.Errorf("%s: got %v %s", where, got.err, got.log)
			}
		}
	}
	for _, where := range []string{
		`"Fe" in elements && calc_id != "FE"`, `any(elements, lower(#) == "fe")`, `formula startsWith "H2"`, `formula != ""`, `dataset == "few"`,
		`any(elements, any(["UHF"], # == hftyp))`, `"fe" in map(elements, lower(#))`, `formula in ["H2O", "CH4", "ClH"]`,
	} {
		if got := runOnFew(t, root, where); got.err != nil || got.log != "" {
			t.Errorf("%s: got %v %s", where, got.err, got.log)
		}
	}
}

func TestADatasetIsSpeltAsItsCalculationsHaveIt(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"before", "other"} {
		storetest.Shard{Calcs: storetest.Calcs(name, 2, 1)}.Write(t, filepath.Join(root, "p2", name, "s.zarr"))
	}
	if err := os.Rename(root+"/p2/before", root+"/p2/renamed"); err != nil {
		t.Fatal(err)
	}
	if got := run(t, root, Query{Where: []string{`dataset != "before"`}, Datasets: []string{"other"}}); got.err != nil || len(got.names) != 2 {
		t.Errorf("got %q, %v", got.names, got.err)
	}
	if got := run(t, root, Query{Where: []string{`dataset != "renamed"`}}); !isMistake(got.err) {
		t.Errorf("got %q, %v", got.names, got.err)
	}
}

// doubled binds v0 to a list of two, v1 to [v0, v0] and so on, up to v60.
func doubled() string {
	code := "let v0 = [1, 2];"
	for i := range 60 {
		code += fmt.Sprintf("let v%d = [v%d, v%[2]d];", i+1, i)
	}
	return code
}

func TestCostlyExpressionsAreRefused(t *testing.T) {
	root := writeStore(t)
	for where, want := range map[string]string{
		`let a = 1..3000; all(a, all(a, all(a, # > 0)))`:                 "steps",
		`let a = 1..3000; all(a, true) && all(a, all(a, all(a, # > 0)))`: "steps",
		`let a = map(1..90000, #); all(a, # in a)`:                       "steps",
		`let a = 1..3000; len(map(filter(a, true), sum(a, sum(a)))) > 0`: "steps",
		`len(uniq(1..900000)) > 0`:                                       "steps",
		`let s = repeat("a", 90000); all(1..90000, upper(s) != "")`:      "steps",
		`let s = repeat("a", 90000); all(1..90000, hash(s) < 1)`:         "steps",
		`let s = repeat("a?", 90000); s matches s`:                       "steps",
		`let v = reduce(1..60, [#acc, #acc], 1); v == v`:                 "steps",
		doubled() + `v60 == v60`:                                         "steps",
		doubled() + `toJSON(v60) != ""`:                                  "steps",
		doubled() + `len(flatten(v60)) > 0`:                              "steps",
		`len(1..1000000000) > 0`:                                         "memory",
		`repeat(repeat("a", 90000), 90000) != ""`:                        "memory",
		strings.Repeat("1 < (", 60) + "1" + strings.Repeat(") < 2", 60):  "too deeply",
	} {
		if err := runOnFew(t, root, where).err; !isMistake(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.70s: got %.300v", where, err)
		}
	}
	long := `["` + strings.Repeat(`some/long/prefix/", "`, 2000) + `raw/wat"]`
	for _, where := range []string{`any(` + long + `, rel_path startsWith #)`, `any(1..100000, # == nbas * 25000 - 1) && nbas > 2`} {
		if got := runOnFew(t, root, where); got.err != nil || !slices.Equal(got.names, []string{"water"}) {
			t.Errorf("%.70s: got %q, %.300v", where, got.names, got.err)
		}
	}
}

func openStore(t testing.TB, root string) *calc.Store {
	return calctest.Store(t, omol.Open, sourcetest.Open(t, root, 64<<20), sourcetest.NewLog().Log, calc.Options{})
}

func TestOrdinaryExpressionsPayNothingForTheBudget(t *testing.T) {
	const where = `nbas in 2..600 && "Fe" in elements && abs(dipole[1]) > 1 && formula in ["H2O"] && hash(calc_id) < 0.8 && rel_path matches "^r"`
	c, err := compile(where, openStore(t, writeStore(t)), calc.Tiers, sourcetest.NewLog().Log)
	if err != nil {
		t.Fatal(err)
	}
	if code := c.program.Disassemble(); strings.Contains(code, budgetVariable) {
		t.Errorf("steps are counted in:\n%s", code)
	}
}

func FuzzWhere(f *testing.F) {
	f.Add(`let r = 1..nbas; any(elements, # in ["FE"] && hash(#) not in r) || 1 < naux < 3`)
	f.Add(`let t = {a: "NH3"}; t?.a == formula ? e_total in -1.5..2 : mo.flags.mo_ok`)
	store := openStore(f, writeStore(f))
	f.Fuzz(func(t *testing.T, where string) {
		q := Query{Where: []string{where}, Datasets: []string{"few"}}
		if _, err := q.Select(store, Scope{Tiers: calc.Tiers}, sourcetest.NewLog().Log); err != nil && !isMistake(err) {
			t.Error(err)
		}
	})
}

func BenchmarkWhere(b *testing.B) {
	root := b.TempDir()
	storetest.Shard{Calcs: storetest.Calcs("m", 20000, 1)}.Write(b, filepath.Join(root, "p2/d/s.zarr"))
	store := openStore(b, root)
	for name, where := range map[string]string{"plain": `nbas in 1..600 && e_total < 0`, "loop": `all(dipole, abs(#) >= 0)`} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := (&Query{Where: []string{where}}).Select(store, Scope{Tiers: calc.Tiers}, sourcetest.NewLog().Log); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
