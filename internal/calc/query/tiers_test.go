package query

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// writeTiers writes a store whose p1 lacks the orbitals' columns, and has a
// calculation and a dataset that p2 lacks. The twins are cut into other shards.
func writeTiers(t *testing.T, ids ...string) string {
	root := t.TempDir()
	calcs := []storetest.Calc{{ID: ids[0], NBas: 2}, {ID: ids[1], NBas: 2, Orbitals: 2}, {ID: "low", NBas: 2}}
	paths := []string{"raw/0", "raw/1", "raw/2"}
	storetest.Shard{Calcs: calcs, Attributes: map[string]any{"has_matrices": false, "rel_path": paths}}.Write(t, root+"/p1/d/s.zarr")
	storetest.Shard{Calcs: storetest.Calcs("only", 1, 2), Attributes: map[string]any{"has_matrices": false}}.Write(t, root+"/p1/small/s.zarr")
	for i := range 2 {
		storetest.Shard{Calcs: calcs[i : i+1], Attributes: map[string]any{"rel_path": paths[i : i+1]}}.Write(t, fmt.Sprintf("%s/p2/d/s%d.zarr", root, i))
	}
	return root
}

func TestCalculationsFollowTheirTwins(t *testing.T) {
	root, duplicates := writeTiers(t, "bad", "good"), writeTiers(t, "x", "x")
	for _, test := range []struct{ root, tiers, where, want string }{
		{root, "p1 p2", "mo.flags.mo_ok", "good good"},
		{root, "p1", "mo.nocc_a < 1 && nbas == 2", "bad"},
		{root, "p1", "mo.nocc_a == nil", "low only0"},
		{duplicates, "p1 p2", "mo.flags.mo_ok", "x~s.1 x~s1.0"},
	} {
		got := runIn(t, test.root, Query{Where: []string{test.where}}, Scope{Tiers: strings.Fields(test.tiers)}, false)
		if got.err != nil || !slices.Equal(got.names, strings.Fields(test.want)) {
			t.Errorf("%s in %s: got %q, %v", test.where, test.tiers, got.names, got.err)
		}
	}
}

func TestWhatOnlyALowerTierHasIsAnErrorUnlessTheTierWasChosen(t *testing.T) {
	root, highest := writeTiers(t, "bad", "good"), Scope{Tiers: []string{"p2"}, Needed: "p2"}
	for _, q := range []Query{{Datasets: []string{"d", "small"}}, {IDs: idLists(t, "good\nbad\nlow")}} {
		for _, scope := range []Scope{highest, {Tiers: calc.Tiers, Needed: "p2"}} {
			if err := runIn(t, root, q, scope, false).err; !omission.IsRefusal(err) || !strings.Contains(err.Error(), "only in p1") {
				t.Errorf("%+v in %+v: got %v", q, scope, err)
			}
		}
		if got := runIn(t, root, q, Scope{Tiers: highest.Tiers}, false); got.err != nil || len(got.names) != 2 {
			t.Errorf("%+v in a chosen tier: got %q, %v", q, got.names, got.err)
		}
	}
	if got := runIn(t, root, Query{ExcludeIDs: idLists(t, "low\nbad")}, highest, false); !slices.Equal(got.names, []string{"good"}) {
		t.Errorf("excluding what only p1 has: got %q, %v", got.names, got.err)
	}
}

func TestAnUnfinishedShardFailsOnlyWhatDependsOnIt(t *testing.T) {
	root := writeStore(t)
	if err := os.RemoveAll(root + "/p2/more/nested/s.zarr/fock_b"); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		query Query
		names int
		fails bool
	}{
		{Query{Where: []string{"nbas > 2"}}, 2, true},
		{Query{Where: []string{"nbas > 2"}, Datasets: []string{"few"}}, 2, false},
		{Query{Sample: 2}, 0, true},
		{Query{Datasets: []string{"few"}, ExcludeIDs: idLists(t, "m1")}, 0, true},
	} {
		if got := run(t, root, test.query); len(got.names) != test.names || errors.Is(got.err, omission.ErrIncomplete) != test.fails {
			t.Errorf("%+v: got %q, %v", test.query, got.names, got.err)
		}
	}
}
