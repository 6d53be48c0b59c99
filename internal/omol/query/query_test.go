package query

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/storetest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func writeStore(t testing.TB) string {
	root := t.TempDir()
	storetest.Shard{Calcs: []storetest.Calc{
		{ID: "water", NBas: 4, NAux: 9, Energy: -76, Atoms: []int16{1, 8, 1}, Orbitals: 2},
		{ID: "anion", NBas: 2, NAux: -1, Charge: -1, Energy: math.NaN(), Atoms: []int16{17}},
		{ID: "=Fe,/ü", NBas: 6, NAux: 3, Charge: 2, Energy: -1263, Atoms: []int16{26, 6, 8}, UHF: true, Orbitals: 5},
	}}.Write(t, filepath.Join(root, "p2/few/s.zarr"))
	storetest.Shard{Calcs: storetest.Calcs("m", 30, 2), Attributes: map[string]any{"mo_i_cols": nil}}.Write(t, filepath.Join(root, "p2/more/nested/s.zarr"))
	return root
}

type outcome struct {
	names []string
	err   error
	files *source.Source
	log   string
}

func run(t *testing.T, root string, q Query) (o outcome) {
	top, log := sourcetest.Survey(t, sourcetest.Open(t, root, 64<<20)), sourcetest.NewLog()
	store := omol.NewStore(log.Log, omol.Options{})
	if err := store.Add(top); err != nil {
		t.Fatal(err)
	}
	selection, err := q.Select(store, omol.Tiers, log.Log)
	for dataset, err := range store.Datasets(omol.Tiers...) {
		if err != nil {
			t.Fatal(err)
		}
		for i := 0; selection[dataset] != nil && i < selection[dataset].Len(); i++ {
			o.names = append(o.names, selection[dataset].Name(i))
		}
	}
	o.err, o.files, o.log = err, top.Source(), log.String()
	return o
}

const iron = "=Fe,%2Fü"

func TestWhere(t *testing.T) {
	root := writeStore(t)
	for where, want := range map[string]string{
		`nbas < 6 && !is_uhf && "O" in elements`: "water",
		`formula == "CFeO"`:                      iron,
		`charge < 0`:                             "anion",
		`naux < 5`:                               iron,
		`5 > abs(naux + 1)`:                      iron,
		`-5 < naux < 5`:                          iron,
		`max([naux, 1]) < 5`:                     iron,
		`int(e_total) < -100`:                    iron,
		`naux in -5..5`:                          iron,
		`let n = naux; n <= 5`:                   iron,
		`!(naux < 5)`:                            "water anion",
		`(naux == -1 ? 0 : naux) < 1`:            "anion",
		`naux == nil && naux == -1`:              "anion",
		`e_total < 0 || e_total >= 0`:            "water " + iron,
		`e_total == nil`:                         "anion",
		`nil != e_total && dipole[0] > -100`:     "water",
		`nbas in [2, 4] && nbas % 4 == 0`:        "water",
		`mo.flags.mo_ok && mo.nocc_a > 1`:        iron,
		`hftyp == "UHF" || rel_path == "raw/anion" && dataset == "few"`: "anion " + iron,
		`any(elements, # startsWith "Cl")`:                              "anion",
	} {
		if got := run(t, root, Query{Where: []string{where}, Datasets: []string{"few"}}); got.err != nil || !slices.Equal(got.names, strings.Fields(want)) {
			t.Errorf("%s: got %q, %v", where, got.names, got.err)
		}
	}
	if got := run(t, root, Query{Where: []string{"mo.nocc_a < 2"}}); !slices.Equal(got.names, []string{"water", "anion"}) {
		t.Errorf("shards without the column give %q, %v", got.names, got.err)
	}
}

func TestWhereReadsOnlyWhatItNames(t *testing.T) {
	const attributes, metadata, data = 1, 1, 1
	got := run(t, writeStore(t), Query{Where: []string{"nbas > 2 && charge == 0"}, Datasets: []string{"few"}})
	if opens := got.files.Counts().Opens; got.err != nil || opens != attributes+metadata+data {
		t.Errorf("opened %d files: %v", opens, got.err)
	}
}

func TestMistakes(t *testing.T) {
	root := writeStore(t)
	for want, q := range map[string]Query{
		`did you mean "nbas"`:        {Where: []string{"nbass < 3"}},
		`did you mean "mo.nocc_a"`:   {Where: []string{"nocc_a < 3"}},
		`did you mean "more/nested"`: {Datasets: []string{"nested"}},
		"text goes in quotes":        {Where: []string{"O in elements"}},
		"keys of a calculation":      {Where: []string{"energy < 0"}},
		"write true":                 {Where: []string{"(nbas < 3) == True"}},
		"Compare with ==":            {Where: []string{"nbas=3"}},
		"join conditions with &&":    {Where: []string{"(nbas > 3) & (nbas < 9)"}},
		"expected bool":              {Where: []string{"nbas"}},
		"mismatched types":           {Where: []string{`nbas < "3"`}},
		"out of range":               {Where: []string{"dipole[5] > 0"}},
		"unexpected token":           {Where: []string{"nbas <"}},
	} {
		if err := run(t, root, q).err; !isMistake(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSamplesAreRepeatableAndNested(t *testing.T) {
	root := writeStore(t)
	draw := func(n int, seed uint64) []string {
		return run(t, root, Query{Sample: n, Seed: seed, Datasets: []string{"more"}}).names
	}
	five, ten := draw(5, 1), draw(10, 1)
	if len(five) != 5 || len(ten) != 10 || len(draw(99, 1)) != 30 || !slices.Equal(five, draw(5, 1)) || slices.Equal(five, draw(5, 2)) ||
		slices.ContainsFunc(five, func(name string) bool { return !slices.Contains(ten, name) }) {
		t.Errorf("drew %q and %q", five, ten)
	}
}

func TestIDListsAsPeopleSaveThem(t *testing.T) {
	root := writeStore(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("water\r\n=Fe,/ü\r\n")
	for _, text := range []string{
		"water\n=Fe,/ü",
		"\ufeff water \r\n\r\n# a note\r\nraw/=Fe,/ü\r\nwater\r\n",
		"water\r=Fe,/ü\r",
		"water\n=Fe,/u\u0308\n",
		utf16,
		"\x1b[01;31m\x1b[Kwat\x1b[m\x1b[Ker\n\ufeff=Fe,/ü\n",
		"p2/few/water/\n./p1/few/" + iron + "\n",
		"\"water\",\n\"=Fe,/ü\",\n",
		"calc_id\nwater\n\"'=Fe,/ü\"\n",
		"# My picks\n\nnbas;Calc ID\n4;water\n;\nanion;=Fe,/ü\n",
		",rel_path,nbas\n0,raw/water,4\n1,\"raw/=Fe,/ü\",6\n",
		"calc_id,path\nwater,/home/me/1\n\"=Fe,/ü\",/home/me/2\n",
		"note\tcalc_id\n\twater\nx, y\t=Fe,/ü\n",
	} {
		ids, err := ReadIDs("list", strings.NewReader(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if got := run(t, root, Query{IDs: []*IDList{ids}}); !slices.Equal(got.names, []string{"water", iron}) || got.log != "" {
			t.Errorf("%q: got %q, %v %s", text, got.names, got.err, got.log)
		}
	}
}

func TestAnIDAsWrittenComesFirst(t *testing.T) {
	root := t.TempDir()
	storetest.Shard{Calcs: []storetest.Calc{{ID: "a"}, {ID: "a,"}}}.Write(t, filepath.Join(root, "p2/d/s.zarr"))
	ids, err := ReadIDs("list", strings.NewReader("a,\n"))
	if got := run(t, root, Query{IDs: []*IDList{ids}}); err != nil || !slices.Equal(got.names, []string{"a,"}) {
		t.Errorf("got %q, %v", got.names, err)
	}
	if got := run(t, root, Query{ExcludeIDs: []*IDList{ids}}); !slices.Equal(got.names, []string{"a"}) {
		t.Errorf("excluding leaves %q", got.names)
	}
}

func TestUnknownIDsAreReported(t *testing.T) {
	ids, err := ReadIDs("list", strings.NewReader("water\nwine\n"))
	if err != nil {
		t.Fatal(err)
	}
	if got := run(t, writeStore(t), Query{IDs: []*IDList{ids}}); len(got.names) != 1 || !strings.Contains(got.log, "id=wine file=list line=2") {
		t.Errorf("got %q, %v, %s", got.names, got.err, got.log)
	}
}

func idLists(t *testing.T, texts ...string) (lists []*IDList) {
	for _, text := range texts {
		list, err := ReadIDs("list", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		lists = append(lists, list)
	}
	return lists
}

func TestListsAddUpAndExclude(t *testing.T) {
	root := writeStore(t)
	for _, test := range []struct {
		keep, drop    []string
		want, warning string
	}{
		{keep: []string{"water", "calc_id\nanion\nwater"}, want: "water anion"},
		{keep: []string{"", "water"}, want: "water", warning: "lists no ids"},
		{keep: []string{"water\n=Fe,/\xfc"}, want: "water", warning: "not in UTF-8"},
		{drop: []string{"water", "p2/few/anion"}, want: iron},
		{drop: []string{""}, want: "water anion " + iron, warning: "lists no ids"},
		{drop: []string{"wine"}, want: "water anion " + iron, warning: "names no known calculation"},
		{keep: []string{"water\nanion"}, drop: []string{"anion\n" + iron}, want: "water"},
		{keep: []string{"water"}, drop: []string{"water"}, warning: "no calculation matches"},
	} {
		got := run(t, root, Query{Datasets: []string{"few"}, IDs: idLists(t, test.keep...), ExcludeIDs: idLists(t, test.drop...)})
		if got.err != nil || !slices.Equal(got.names, strings.Fields(test.want)) || !strings.Contains(got.log, test.warning) || test.warning == "" && got.log != "" {
			t.Errorf("%q: got %q, %v %s", test, got.names, got.err, got.log)
		}
	}
	if err := run(t, root, Query{IDs: idLists(t, "", "wine")}).err; err == nil || !strings.Contains(err.Error(), "lists no ids") {
		t.Errorf("lists that name nothing give %v", err)
	}
}

func FuzzReadIDs(f *testing.F) {
	f.Add("title\nnbas;calc_id\r\n4;\"a\"\"b\"\n'=x'\n")
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := ReadIDs("list", strings.NewReader(text)); err == nil && len(list.items) > len(text) {
			t.Errorf("got %d items", len(list.items))
		}
	})
}
