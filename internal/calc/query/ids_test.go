package query

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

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
		"/mnt/p2/data/p2/few/water/\n../mnt/p1/few/" + iron + "\n",
		"\"water\",\n\"=Fe,/ü\",\n",
		"calc_id\nwater\n\"'=Fe,/ü\"\n",
		"# My picks\n\nnbas;Calc ID\n4;water\n;\nanion;=Fe,/ü\n",
		",rel_path,nbas\n0,raw/water,4\n1,\"raw/=Fe,/ü\",6\n",
		"calc_id,path\nwater,/home/me/1\n\"=Fe,/ü\",/home/me/2\n",
		"note\tcalc_id\n\twater\nx, y\t=Fe,/ü\n",
		"water;a\ncalc_id;note\ncalc_id;note\n=Fe,/ü;b\n",
		"ID;note\nwater;a\n=Fe,/ü;b\n",
		"id;calc_id\nanion;water\n2;=Fe,/ü\n",
		"sep=;\nMy test set;\n;\ncalc_id;gap\n;eV\nwater;1\n=Fe,/ü;2\nTotal;3\n",
		"```csv\ncalc_id\nwater\n\"=Fe,/ü\"\n```\n",
		"calc_id\tnote\nwater\t\"best\" so far\n=Fe,/ü\tx\n",
		"calc_id\tnote\nwater\t\"never closed\n=Fe,/ü\tx\n",
		"note\tcalc_id\n\"two\nlines\"\twater\n5\" wide\t=Fe,/ü\n",
	} {
		if got := run(t, root, Query{IDs: idLists(t, text)}); !slices.Equal(got.names, []string{"water", iron}) || got.log != "" {
			t.Errorf("%q: got %q, %v %s", text, got.names, got.err, got.log)
		}
	}
}

func TestAnIDAsWrittenComesFirst(t *testing.T) {
	root := t.TempDir()
	storetest.Shard{Calcs: []storetest.Calc{{ID: "a"}, {ID: "a,"}}}.Write(t, filepath.Join(root, "p2/d/s.zarr"))
	ids := idLists(t, "a,\n")
	if got := run(t, root, Query{IDs: ids}); !slices.Equal(got.names, []string{"a,"}) {
		t.Errorf("got %q, %v", got.names, got.err)
	}
	if got := run(t, root, Query{ExcludeIDs: ids}); !slices.Equal(got.names, []string{"a"}) {
		t.Errorf("excluding leaves %q", got.names)
	}
}

func TestListsThatDoNotChooseWhatTheySayAreRefused(t *testing.T) {
	root := writeStore(t)
	for text, want := range map[string]string{
		"water\nanoin\n":                           `no source has "anoin" (line 2). Correct the list, perhaps to "anion"; --lenient`,
		"water\n=Fe,/\xfc":                         "not in UTF-8",
		"water,a note\n":                           "(line 1)",
		"name,gap\nwater,1\n":                      "a header with a calc_id column",
		"anion\n/mnt/p2/few/water/fock_a.npy":      "(line 2)",
		"calc_id,note\nwater,\"\nanion,\"\n":       `"anion" (line 3) is not in the column`,
		"calc_id,note\nwater,a\n,anion\n":          `"anion" (line 3) is not in the column`,
		"anoin\nwater\ncalc_id\nwater\n":           `"anoin" (line 1)`,
		"rank,calc_id\n#1,anoin\n#2,water\n":       `"anoin" (line 2)`,
		"":                                         "lists no ids",
		"calc_id,note\n,a\n":                       "lists no ids",
		"calc_id,note\nwater,\"a\nb\"\n\nwine,c\n": `"wine" (line 5)`,
	} {
		for _, q := range []Query{{IDs: idLists(t, text)}, {ExcludeIDs: idLists(t, text)}} {
			if got := run(t, root, q); got.err == nil || !strings.Contains(got.err.Error(), want) {
				t.Errorf("%q: got %q, %v", text, got.names, got.err)
			}
		}
	}
	got := runIn(t, root, Query{IDs: idLists(t, "water\nwine\n")}, Scope{Tiers: calc.Tiers}, true)
	if !slices.Equal(got.names, []string{"water"}) || !strings.Contains(got.log, "wine") {
		t.Errorf("under lenient: got %q, %v, %s", got.names, got.err, got.log)
	}
	if err := runIn(t, root, Query{IDs: idLists(t, "", "wine")}, Scope{Tiers: calc.Tiers}, true).err; err == nil {
		t.Error("lists that name nothing pass")
	}
}

func TestListsAddUpAndExclude(t *testing.T) {
	root := writeStore(t)
	for _, test := range []struct {
		keep, drop    []string
		want, warning string
	}{
		{keep: []string{"water", "calc_id\nanion\nwater"}, want: "water anion"},
		{keep: []string{"water\nm3"}, drop: []string{"m4"}, want: "water"}, // --dataset leaves those out
		{drop: []string{"water", "p2/few/anion"}, want: iron},
		{keep: []string{"water\nanion"}, drop: []string{"anion\n" + iron}, want: "water"},
		{keep: []string{"water"}, drop: []string{"water"}, warning: "no calculation matches"},
	} {
		got := run(t, root, Query{Datasets: []string{"few"}, IDs: idLists(t, test.keep...), ExcludeIDs: idLists(t, test.drop...)})
		if got.err != nil || !slices.Equal(got.names, strings.Fields(test.want)) || !strings.Contains(got.log, test.warning) || test.warning == "" && got.log != "" {
			t.Errorf("%q: got %q, %v %s", test, got.names, got.err, got.log)
		}
	}
}

func TestALargeListIsRefusedByItsSize(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "ids"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(maxIDListSize + 1); err != nil {
		t.Fatal(err)
	}
	_, err = ReadIDs("ids", file)
	if read, _ := file.Seek(0, io.SeekCurrent); !errors.Is(err, errListTooLarge) || read != 0 {
		t.Errorf("got %v after %d bytes", err, read)
	}
}

// FuzzReadIDs checks that the items' line numbers are distinct and ascending.
func FuzzReadIDs(f *testing.F) {
	f.Add("title\nnbas;calc_id\r\n4;\"a\"\"b\"\n'=x'\n")
	f.Add("id,note\na,\"b\nc,d\"\ne,\"f\n")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := ReadIDs("list", strings.NewReader(text))
		if err != nil {
			return
		}
		last := 0
		for item := range list.items {
			if item.line <= last || item.line > strings.Count(list.text, "\n")+1 {
				t.Errorf("line %d follows line %d", item.line, last)
			}
			last = item.line
		}
	})
}
