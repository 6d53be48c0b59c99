package source

import (
	"testing"
	"time"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestShapesThatDifferHaveDifferentDigests(t *testing.T) {
	type options struct {
		A, B  int
		Names []string
	}
	seen := make(map[Digest][]any)
	for _, values := range [][]any{
		{1}, {2}, {1, 2}, {2, 1}, {0, 1}, {1.5}, {true}, {"ab"}, {"a", "b"}, {[]byte("abc")},
		{[]string{"a", "b"}}, {[]string{"b", "a"}}, {[]string{"a", ""}}, {[]string{"", "a"}}, {[]string{"a"}},
		{options{A: 1}}, {options{B: 1}}, {&options{A: 1, B: 1}}, {options{Names: []string{"a"}}},
	} {
		digest := Shape(values...).Portable()
		if other, found := seen[digest]; found || digest == 0 {
			t.Errorf("%v has the digest of %v", values, other)
		}
		seen[digest] = values
	}
}

func TestAnOptionThatIsUnusedOrShapesNothingMovesNoTime(t *testing.T) {
	type options struct {
		Used, Unused int
		Verbose      bool `shapes:"no"`
	}
	file := Info{Size: 10, ModTime: noon}.Inputs()
	if got := file.And(Shape(options{Verbose: true})).ModTime(); !got.Equal(noon) {
		t.Errorf("the time is %v", got)
	}
	if Shape(options{Used: 1}) != Shape(struct{ Used int }{1}) {
		t.Error("a new option has changed the digest")
	}
}

// Users' copies have these times, and rsync would send them again after a change.
func TestTimesStayAsReleased(t *testing.T) {
	in := Info{Size: 10, ModTime: noon}.Inputs().And(Shape("scaled", struct{ TargetStd float64 }{0.5}))
	if got := noon.Sub(in.ModTime()); got != 5785457*time.Second {
		t.Errorf("the time is moved back by %d seconds", got/time.Second)
	}
}

func TestATimeNearTheEpochStaysAfterIt(t *testing.T) {
	if got := TimeOnly(time.Unix(0, 0)).And(Shape(1)).ModTime(); got.Unix() <= 0 {
		t.Errorf("the time is %v", got)
	}
}

func TestOnlyTheExactDigestTellsACopyFromItsOriginal(t *testing.T) {
	original := Info{Size: 10, ModTime: noon}
	copied := original
	copied.Version.inode++
	if a, b := original.Inputs(), copied.Inputs(); a.Portable() != b.Portable() || a.Exact() == b.Exact() {
		t.Errorf("got %+v and %+v", a, b)
	}
	if in := original.Inputs(); in.Unsure().Exact() == in.Exact() || in.Unsure().Portable() != in.Portable() {
		t.Error("unsure inputs must differ in their exact digest alone")
	}
}
