package tree

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// folderOf returns a tree of empty files at the paths.
func folderOf(t *testing.T, paths string) *Folder {
	root := NewFolder(time.Time{})
	for path := range strings.FieldsSeq(paths) {
		if err := root.Graft(Graft{path, BytesFile(nil, source.Inputs{})}); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// longDir has a million folders that all hold inner, and counts how many are entered.
func longDir(inner views.Dir, entered *int) views.Dir {
	return &Series{
		Count: 1_000_000, OfDirs: true,
		Name: func(i int) string { return fmt.Sprintf("calc_%d_0_1", i) },
		Position: func(name string) (i int, ok bool) {
			_, err := fmt.Sscanf(name, "calc_%d_0_1", &i)
			return i, err == nil
		},
		Node: func(int) (views.Node, error) { *entered++; return inner, nil },
	}
}

func TestGlobsFilterATree(t *testing.T) {
	model, root := folderOf(t, "0.npy 1.npy meta.json a/id/1.npy a/id/11.npy [b]/id/0.npy"), NewFolder(time.Time{})
	view := &View{Grafts: []Graft{{"acts/toy", model}}}
	if err := root.Graft(view.Grafts[0]); err != nil {
		t.Fatal(err)
	}
	for globs, want := range map[string]string{
		"1.npy":                 "/1.npy /a /a/id /a/id/1.npy",
		"toy/1.npy,*.json":      "/1.npy /meta.json",
		"a/*/1?.npy":            "/a /a/id /a/id/11.npy",
		"/acts/toy/0.npy":       "/0.npy",
		"acts/":                 "/0.npy /1.npy /meta.json /a /a/id /a/id/1.npy /a/id/11.npy /[b] /[b]/id /[b]/id/0.npy",
		"/toy/0.npy,[,1,np":     "",
		Exactly("acts/toy/[b]"): "/[b] /[b]/id /[b]/id/0.npy",
	} {
		only := Globs(strings.Split(globs, ","))
		var got []string
		err := Walk("", only.Filter(root), func(at string, _ views.Node, err error) error {
			if below, ok := strings.CutPrefix(at, "acts/toy/"); ok {
				got = append(got, "/"+below)
			}
			return err
		})
		if err != nil || strings.Join(got, " ") != want || (only.Search(view) == NonePicked) != (want == "") {
			t.Errorf("%s picks %q, %v", globs, got, err)
		}
		if _, err := Resolve(only.Filter(root), "acts/toy/a/id/11.npy"); errors.Is(err, views.ErrNotFound) == strings.Contains(want, "11") {
			t.Errorf("%s: a lookup gives %v", globs, err)
		}
	}
}

func TestAFilterHidesNothingThatItCouldNotSearch(t *testing.T) {
	entered, broken := 0, errors.New("broken")
	root, long := NewFolder(time.Time{}), longDir(folderOf(t, "x.npy"), &entered)
	root.Add("long", long)
	root.Add("unreadable", Lazy(time.Time{}, func() (views.Dir, error) { return nil, broken }))
	filtered := Globs{"calc_999999_0_1/x.npy"}.Filter(root)
	if _, err := Resolve(filtered, "long/calc_999999_0_1/x.npy"); err != nil || entered > folderBudget/enteringCost {
		t.Errorf("got %v after entering %d folders", err, entered)
	}
	if _, err := Resolve(filtered, "unreadable/x.npy"); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	for glob, want := range map[string]Finding{"x.npy": SomePicked, "y.npy": Undecided} {
		if got := (Globs{glob}).Search(&View{Grafts: []Graft{{"long", long}}}); got != want {
			t.Errorf("the search for %s gives %v", glob, got)
		}
	}
}

func TestNearestPath(t *testing.T) {
	entered := 0
	root := folderOf(t, "p2/radicals/x tables/x")
	root.Add("long", longDir(folderOf(t, "fock_a.npy coords.npy"), &entered))
	for typed, want := range map[string]string{
		"p2/radical":                     "p2/radicals",
		"P2/radicals/x/deeper":           "p2/radicals/x",
		"lnog/Calc_987654_01/fock_a":     "long/calc_987654_0_1/fock_a.npy",
		"long/calc_987654_0_1/cords.npy": "long/calc_987654_0_1/coords.npy",
	} {
		if got := NearestPath(root, typed); got != want {
			t.Errorf("%s is nearest to %s, want %s", typed, got, want)
		}
	}
}
