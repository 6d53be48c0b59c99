package rowwise

import (
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// alike is a format whose calculations are equal, except that the first has IsOMol25.
type alike struct{}

func (alike) Location(int) string { return "alike" }

func (alike) Version(int) (source.Inputs, int64, error) { return source.Inputs{}, 0, nil }

func (alike) Record(row int) (*Record, error) {
	r := &Record{MayLackAtoms: true, IsOMol25: row == 0}
	r.Set(calc.RelPath.Name, "a/b")
	r.Set(calc.HFType.Name, "RHF")
	return r, nil
}

func TestOnlyTheFormatSaysWhichConventionsHold(t *testing.T) {
	r := New(alike{}, Options{Names: calc.JoinNames([]string{"a", "b", "c"}), Cache: cache.New(1 << 20), Layouts: new(Layouts)})
	layouts, err := r.Layouts()
	if err != nil || len(layouts) != 2 || !layouts[0].IsOMol25 || layouts[1].IsOMol25 {
		t.Fatalf("the layouts are %v, %v", layouts, err)
	}
	if last, err := r.Layout(2); last != layouts[1] {
		t.Errorf("the last calculation has the layout %v, %v", last, err)
	}
}
