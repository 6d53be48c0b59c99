package zarr

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestShuffleAsNetCDFWritesIt(t *testing.T) {
	for size, want := range map[string]string{"0": "aebfcgdh", `"0"`: "aebfcgdh", `"4"`: "acegbdfh", "1": "abcdefgh"} {
		metadata := v2(`"<i2"`, "0", `{"id": "shuffle", "elementsize": `+size+`}`)
		if got, err := readAll(newObjects(v2ArrayName, metadata, "0", "abcdefgh")); err != nil || string(got) != want {
			t.Errorf("a size of %s gives %q, %v", size, got, err)
		}
	}
}

func TestShuffleOfSizeZeroAsNumcodecsWritesIt(t *testing.T) {
	const indented = `{
  "shape": [4], "chunks": [4], "dtype": "<i2", "fill_value": 0, "order": "C",
  "filters": [{"id": "shuffle", "elementsize": 0}], "compressor": null, "zarr_format": 2
}`
	if got, err := readAll(newObjects(v2ArrayName, indented, "0", "abcdefgh")); err == nil || !strings.Contains(err.Error(), "two meanings") {
		t.Errorf("format 2 gives %q, %v", got, err)
	}
	metadata := v3("[4]", "[4]", `"int16"`, "0",
		`{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "numcodecs.shuffle", "configuration": {"elementsize": 0}}`)
	if got, err := readAll(newObjects(v3Name, metadata, "c/0", "abcdefgh")); err != nil || string(got) != "abcdefgh" {
		t.Errorf("format 3 gives %q, %v", got, err)
	}
}

func TestFiltersOfFormat3(t *testing.T) {
	codec := func(name, config string) string {
		return fmt.Sprintf(`{"name": %q, "configuration": {%s}}`, name, config)
	}
	scale := func(config string) string { return codec("scale_offset", config) }
	castTo := func(dataType string) string { return codec("cast_value", `"data_type": "`+dataType+`"`) }
	nan := math.Float32frombits(0x7fc00000)
	for _, c := range []struct{ dataType, filters, chunk, want, failure string }{
		{"int16", codec("numcodecs.delta", `"dtype": ">i2"`), words[int16](1, 255), words[int16](1, 256), ""},
		{"bool", `"numcodecs.packbits"`, "\x06\x40", "\x00\x01", ""},
		{"bool", `"numcodecs.packbits"`, "\x05\x40", "", "5 bits of padding"},

		{"int8", `"scale_offset"`, words[int8](-128, 127), words[int8](-128, 127), ""},
		{"int8", scale(`"scale": -2, "offset": -1`), words[int8](-128, 6), words[int8](63, -4), ""},
		{"int8", scale(`"scale": 2`), words[int8](2, 3), "", "cannot have made"},
		{"int8", scale(`"offset": 1`), words[int8](0, 127), "", "cannot have made"},
		{"uint8", scale(`"offset": 1`), words[uint8](0, 255), "", "cannot have made"},
		{"int64", scale(`"offset": 1`), words[int64](0, math.MaxInt64), "", "cannot have made"},
		{"int64", scale(`"scale": -1`), words[int64](0, math.MinInt64), "", "cannot have made"},
		{"uint64", scale(`"offset": 18446744073709551614`), words[uint64](0, 1), words[uint64](1<<64-2, 1<<64-1), ""},
		{"uint64", scale(`"offset": 18446744073709551614`), words[uint64](0, 2), "", "cannot have made"},

		{"float32", scale(`"scale": 4, "offset": "0x3f800000"`) + "," + codec("cast_value", `"data_type": "uint8", "scalar_map": {"decode": [[0, "NaN"]]}`),
			"\x00\x05", words(nan, 2.25), ""},
		{"int16", codec("cast_value", `"data_type": "float32", "scalar_map": {"decode": [["NaN", -1]]}`), words(-nan, 7), words[int16](-1, 7), ""},
		{"float64", castTo("float32"), words(float32(math.Inf(1)), 0.5), words(math.Inf(1), 0.5), ""},
		{"int16", castTo("float32"), words(0, nan), "", "exactly"},
		{"int16", castTo("float32"), words[float32](0, 1.5), "", "exactly"},
		{"int8", castTo("uint8"), words[uint8](0, 200), "", "exactly"},
		{"float64", castTo("int64"), words[int64](0, 1<<53+1), "", "exactly"},
	} {
		got, err := readAll(newObjects(v3Name, v3("[2]", "[2]", `"`+c.dataType+`"`, "0", c.filters+`, "bytes"`), "c/0", c.chunk))
		if c.failure == "" && (err != nil || string(got) != c.want) || c.failure != "" && !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%s with %s: got %x, %v", c.dataType, c.filters, got, err)
		}
	}
}
