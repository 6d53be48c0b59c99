package manifest

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var example = &Manifest{
	Format:     1,
	Provenance: Provenance{Version: "1.0", Sources: []string{"/données"}, Selection: []string{"--where", `nbas < 9 && "H" in elements`}},
	Shards:     []Shard{{Path: "a/b/shard_0000_00.zarr", Calculations: 3, ID: "00ff"}},
}

func TestEveryChangeIsRefused(t *testing.T) {
	text := example.Bytes()
	if got, err := Parse(text); err != nil || !cmp.Equal(got, example) {
		t.Fatalf("%s reads as %+v, with error %v", text, got, err)
	}
	for bit := range 8 * len(text) {
		changed := slices.Clone(text)
		changed[bit/8] ^= 1 << (bit % 8)
		for _, text := range [][]byte{changed, text[:bit/8]} {
			if _, err := Parse(text); err == nil {
				t.Errorf("this passes:\n%s", text)
			}
		}
	}
}

func TestALaterFormatIsNamed(t *testing.T) {
	_, err := Parse([]byte(`{"format": 3, "shards": {"of": "another shape"}}`))
	if !errors.Is(err, ErrOtherFormat) || !strings.Contains(err.Error(), "pack format 3") {
		t.Errorf("the error is %v", err)
	}
}

func FuzzParse(f *testing.F) {
	text := example.Bytes()
	f.Add(text[:bytes.LastIndexByte(text, ',')])
	f.Fuzz(func(t *testing.T, text []byte) {
		if m, err := Parse(withChecksum(text)); err == nil && m.Format == 1 {
			if again, err := Parse(m.Bytes()); err != nil || !cmp.Equal(again, m) {
				t.Errorf("%+v comes back as %+v, with error %v", m, again, err)
			}
		}
	})
}
