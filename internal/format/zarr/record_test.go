package zarr

import (
	"encoding/hex"
	"strings"
	"testing"
)

// zarr-python 3 writes none of these, but its earlier versions and TensorStore do.
func TestTypesFromOtherWriters(t *testing.T) {
	const bigEndian = `{"name": "bytes", "configuration": {"endian": "big"}}`
	for name, c := range map[string]struct{ metadata, stored, dtype, want string }{ // of one element, in hex
		"bfloat16, format 2": {v2(`"bfloat16"`, "null", "null"), "c1ff", "<f4", "0000c1ff"},
		"bfloat16, format 3": {v3("[4]", "[4]", `"bfloat16"`, "0", bigEndian), "3fc0", "<f4", "0000c03f"},
		"padding": {
			v2(`[["a", "|u1"], ["", "|V3"], ["b", ">i4"]]`, "null", "null"), "01eeeeee00000002",
			"[('a', '|u1'), ('b', '<i4')]", "0102000000",
		},
		"sub-arrays": {
			v2(`[["w", "bfloat16", [2]], ["in", [["x", ">u2"]], [2, 1]]]`, "null", "null"), "803f004000010002",
			"[('w', '<f4', (2,)), ('in', [('x', '<u2')], (2, 1))]", "0000803f0000004001000200",
		},
		"pairs": {
			v3("[4]", "[4]", `{"name": "structured", "configuration": {"fields": [["a", "int16"], ["w", "bfloat16"]]}}`, `"AAAAAA=="`, bigEndian),
			"00013f80", "[('a', '<i2'), ('w', '<f4')]", "01000000803f",
		},
	} {
		key := v3Name
		if strings.Contains(c.metadata, `"dtype"`) {
			key = v2ArrayName
		}
		chunk, _ := hex.DecodeString(strings.Repeat(c.stored, 4))
		s := uniformObjects{newObjects(key, c.metadata, "chunk", string(chunk))}
		a, err := Open(s, "", scratch)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := make([]byte, 2*a.DType().Size)
		if err := a.Gather(got, []int64{3, 1}); err != nil || a.DType().String() != c.dtype || hex.EncodeToString(got) != c.want+c.want {
			t.Errorf("%s: got %x of type %s; error %v", name, got, a.DType(), err)
		}
	}
}

func TestEveryChecksumNoticesAFlippedBit(t *testing.T) {
	s, _ := layouts(t)
	flipped := 0
	for key, chunk := range s.byKey {
		path, name, _ := strings.Cut(key, "/")
		if !strings.Contains(path, "_checksum_") || name != "0.0.0" && name != "c/0/0/0" {
			continue
		}
		for i := range chunk {
			chunk[i] ^= 4
			if err := mustOpen(t, s, path).Read(make([]byte, 1), 0); err == nil || !strings.Contains(err.Error(), "checksum mismatch") {
				t.Errorf("%s: damage at %d gives %v", key, i, err)
			}
			chunk[i] ^= 4
			flipped++
		}
	}
	if flipped == 0 {
		t.Error("the samples have no checksums")
	}
}
