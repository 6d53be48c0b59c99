package h5ad

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func openSample(t *testing.T, name string) *File {
	t.Helper()
	f, err := Open(sourcetest.Open(t, "../../../testdata/"+name, 8<<20))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestColumnsAreSpelledAsPythonDoes(t *testing.T) {
	obs := openSample(t, "columns.h5ad").Obs
	for name, want := range map[string][]string{
		"integer":          {"1", "-2", "3"},
		"unsigned":         {"0", "1", "18446744073709551615"},
		"single":           {"0.10000000149011612", "2.0", "nan"},
		"flag":             {"True", "False", "True"},
		"text":             {"a", "größe", ""},
		"category":         {"x", "nan", "y"},
		"numeric_category": {"4.0", "nan", "5.0"},
		"nullable":         {"1.0", "2.0", "nan"},
	} {
		if got, err := obs.Column(name); err != nil || !slices.Equal(got.Values, want) {
			t.Errorf("%s is %q, want %q; error %v", name, got.Values, want, err)
		}
	}
	if single, _ := obs.Column("single"); single.Str(0) != "0.1" || single.Str(2) != "nan" {
		t.Errorf("str gives %q and %q", single.Str(0), single.Str(2))
	}
	if category, _ := obs.Column("category"); category.Missing(0) || !category.Missing(1) {
		t.Error("the wrong rows are missing")
	}
	if index, err := obs.Index(); err != nil || !slices.Equal(index, []string{"r0", "r1", "r2"}) {
		t.Errorf("the index is %q; error %v", index, err)
	}
	if _, err := obs.Column("absent"); err == nil || !strings.Contains(err.Error(), "columns.h5ad: /obs/absent: no such object") {
		t.Errorf("an absent column gives %v", err)
	}
}

func TestLegacyCategoriesAreBehindAReference(t *testing.T) {
	targets, err := openSample(t, "replogle/data/raw/k562.h5ad").Obs.Column("gene")
	if err != nil || targets.Values[4] != "non-targeting" || targets.Values[14] != "RPL3" {
		t.Errorf("got %q; error %v", targets.Values, err)
	}
}

func TestSparseRowsSumRepeatsInTheirOwnPrecision(t *testing.T) {
	x := openSample(t, "columns.h5ad").X
	want := []float64{0, 1 << 24, 6, 0, 0, 0, 7, 0, 0} // in float32, 2²⁴ + 1 + 1 is 2²⁴
	for first := range 3 {
		for end := first + 1; end <= 3; end++ {
			got := slices.Repeat([]float64{-1}, 3*(end-first))
			if err := ReadRows(x, got, first); err != nil || !slices.Equal(got, want[3*first:3*end]) {
				t.Errorf("rows %d to %d are %v; error %v", first, end, got, err)
			}
		}
	}
}

func TestARowOfAMissingCategoryIsMissing(t *testing.T) {
	obs := openSample(t, "columns.h5ad").Obs
	c, err := obs.decode(obs.group, "category/codes", Column{Values: []string{"x", "<NA>"}, missing: []bool{false, true}})
	if err != nil || c.Missing(0) || !c.Missing(2) || c.Values[2] != "nan" {
		t.Errorf("got %+v, %v", c, err)
	}
}
