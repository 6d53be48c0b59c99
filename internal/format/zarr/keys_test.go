package zarr

import (
	"fmt"
	"testing"
)

func TestFormat2ChunksWithAndWithoutASeparator(t *testing.T) {
	metadata := func(dtype, more string) string {
		return fmt.Sprintf(`{"zarr_format": 2, "shape": [2, 2], "chunks": [1, 1], "order": "C", "compressor": null, "dtype": %q, %s}`, dtype, more)
	}
	const numbers, text = `"fill_value": 9`, `"fill_value": "", "filters": [{"id": "vlen-utf8"}]`
	// In each, the first chunk is absent.
	for name, c := range map[string]struct {
		objects *memoryObjects
		want    string
	}{
		"nested":        {newObjects(".zarray", metadata("|u1", numbers), "0/1", "\x01", "1/1", "\x03"), "\x09\x01\x09\x03"},
		"flat":          {newObjects(".zarray", metadata("|u1", numbers), "0.1", "\x01", "1.1", "\x03"), "\x09\x01\x09\x03"},
		"null":          {newObjects(".zarray", metadata("|u1", numbers+`, "dimension_separator": null`), "1/0", "\x02"), "\x09\x09\x02\x09"},
		"declared flat": {newObjects(".zarray", metadata("|u1", numbers+`, "dimension_separator": "."`), "1/0", "\x02"), "\x09\x09\x09\x09"},
		"nested text":   {newObjects(".zarray", metadata("|O", text), "1/1", textChunk("ab")), words(0, 0, 0, 0, 0, 0, 'a', 'b')},
	} {
		for _, a := range []*Array{mustOpen(t, c.objects, ""), openInDir(t, c.objects)} {
			got := make([]byte, 4*a.DType().Size)
			if err := a.Read(got, 0); err != nil || string(got) != c.want {
				t.Errorf("%s: got %q, want %q; error %v", name, got, c.want, err)
			}
		}
	}
}
