package cells

import "testing"

func TestHeldOut(t *testing.T) {
	for _, c := range []struct {
		name              string
		cells, population int
		fraction          float64
		want              int
	}{
		{"the fraction", 100, 4, 0.2, 20},
		{"a half rounds down to even", 10, 1, 0.25, 2},
		{"a half rounds up to even", 14, 1, 0.25, 4},
		{"at least a population", 20, 8, 0.1, 8},
		{"leaving a population", 10, 8, 0.1, 2},
		{"too few cells count from the back", 6, 8, 0.1, 4},
		{"far too few", 3, 8, 0.1, 0},
	} {
		if got := heldOut(c.cells, c.fraction, c.population); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}

func TestApportion(t *testing.T) {
	for _, c := range []struct {
		total     int
		fractions [parts]float64
		want      [parts]int
	}{
		{12, [parts]float64{0.7, 0.1, 0.2}, [parts]int{8, 1, 3}}, // 0.7*12 is slightly under 8.4
		{2, [parts]float64{0.5, 0.25, 0.25}, [parts]int{1, 1, 0}},
		{0, [parts]float64{0.7, 0.1, 0.2}, [parts]int{}},
	} {
		if got := apportion(c.total, c.fractions); got != c.want {
			t.Errorf("%d by %v is %v, want %v", c.total, c.fractions, got, c.want)
		}
	}
}

func TestSplitIsHashedInPythonsSpelling(t *testing.T) {
	const want = "3db6871bdcb3886e0db609b860a8ccd5131f1b91dcd0786cf57d412e182bac1b"
	split := newSplit([]string{"é😀\x7f", "a<b", `q"\u003c`, "z"}, seed{text: "s&d"}, [parts]float64{1, 0, 0})
	if record := split.record([]any{1, 0, 0.0}); record[len(record)-1].Value != want {
		t.Errorf("got %v", record)
	}
}
