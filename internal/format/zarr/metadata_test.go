package zarr

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"
)

func TestFillValues(t *testing.T) {
	for _, c := range []struct{ dtype, fill, want string }{ // want is little-endian, or "refused"
		{"|b1", "true", "01"}, {"|b1", "1", "01"}, {"|b1", "2", "refused"},
		{"<i1", "-128", "80"}, {"<i1", "128", "refused"}, {"<u1", "-1", "refused"}, {"<u1", "-0.0", "00"},
		{">i2", "258", "0201"}, {"<i2", "1e2", "6400"}, {"<i2", `"7"`, "0700"}, {"<i2", "null", "0000"},
		{"<i2", "1.5", "refused"}, {"<i2", "NaN", "refused"}, {"<i2", `"Infinity"`, "refused"}, {"<i2", "1e999999999", "refused"},
		{"<i2", "1e-99999999", "refused"}, {"<i2", "[-5]", "fbff"}, {"<i2", "[1, 2]", "refused"}, {"<f4", "[NaN]", "0000c07f"},
		{"<u8", "18446744073709551615", "ffffffffffffffff"}, {"<i8", "9007199254740993", "0100000000002000"},
		{"<f2", "65519", "ff7b"}, {"<f2", "65520", "007c"}, {"<f2", "3e-8", "0100"}, {"<f2", `"NaN"`, "007e"},
		{"<f4", "NaN", "0000c07f"}, {"<f4", "-Infinity", "000080ff"}, {"<f4", "-0.0", "00000080"}, {"<f4", "0.1", "cdcccc3d"},
		{"<f4", `"0x7f800001"`, "0100807f"}, {"<f4", `"0x3c00"`, "0000803f"}, {"<f4", `"0x123"`, "refused"}, {"<f4", `"many"`, "refused"},
		{"<f8", `"NaN"`, "000000000000f87f"}, {"<f8", "1e999", "000000000000f07f"},
		{">c8", `[1, "-Infinity"]`, "0000803f000080ff"}, {"<c8", "1", "0000803f00000000"}, {"<c8", "[1, 2, 3]", "refused"},
		{"<M8[s]", `"NaT"`, "0000000000000080"}, {"<m8[s]", "-2", "feffffffffffffff"},
		{"|S3", `"YWI="`, "616200"}, {"|S3", `"a"`, "refused"}, {">U2", `"ü"`, "fc00000000000000"}, {"<U1", "0", "00000000"},
		{"bfloat16", "0.1", "0000cd3d"}, {"bfloat16", "1.00390625", "0000803f"}, {"bfloat16", `"NaN"`, "0000c07f"}, {"bfloat16", `"0xffc1"`, "0000c1ff"},
		{"|O", "0", "30000000"}, {"|O", "null", "00000000"}, {"|O", "[]", "refused"},
	} {
		compressor := "null"
		if c.dtype == "|O" {
			compressor = `{"id": "vlen-utf8"}`
		}
		data, err := readAll(newObjects(".zarray", v2(`"`+c.dtype+`"`, c.fill, compressor)))
		got := hex.EncodeToString(data[:len(data)/4])
		if errors.Is(err, errFill) {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%s as %s: got %s, want %s; error %v", c.fill, c.dtype, got, c.want, err)
		}
	}
}

func TestRefusesMetadata(t *testing.T) {
	sound := v3("[4]", "[4]", `"int8"`, "0", `"bytes"`)
	with := func(old, replacement string) string { return strings.Replace(sound, old, replacement, 1) }
	codecs := func(list string) string { return with(`"bytes"`, list) }
	nested := `"bytes"`
	for range maxPackDepth + 1 {
		nested = sharded("[4]", nested, checked, "end")
	}
	for unsupported, cases := range map[bool]map[string]string{
		true: {
			`codec "numcodecs.lzma"`:        codecs(`"bytes", {"name": "numcodecs.lzma"}`),
			"unlike numcodecs.packbits":     v3("[4]", "[4]", `"bool"`, "0", `"packbits"`),
			`the setting "shift"`:           codecs(`{"name": "scale_offset", "configuration": {"shift": 1}}, "bytes"`),
			`codec "bzip2"`:                 v2(`"<i1"`, "0", `{"id": "bzip2"}`),
			`codec "pickle"`:                v2(`"|O"`, "0", `{"id": "pickle"}`),
			`data type "float8_e5m2"`:       with("int8", "float8_e5m2"),
			"pickled Python objects":        strings.Replace(v2(`"|O"`, "0", "null"), "null,", `[{"id": "pickle"}],`, 1),
			`data type "|V8"`:               v2(`"|V8"`, "null", "null"),
			`data type "<c8"`:               v2(`"<c8"`, "null", `{"id": "delta"}`),
			`field "a": pickled`:            v2(`[["a", "|O"]]`, "null", "null"),
			`two fields called "a"`:         v2(`[["a", "<i4"], ["a", "<i4"]]`, "null", "null"),
			"over the limit of 16 MiB":      v2(`[["a", "<i4", [9999, 9999]]]`, "null", "null"),
			"nested past the limit of 16":   v2(strings.Repeat(`[["a", `, 17)+`"<i4"`+strings.Repeat("]]", 17), "null", "null"),
			`field "a": data type "string"`: with(`"int8"`, `{"name": "structured", "configuration": {"fields": [["a", "string"]]}}`),
			`chunk grid "rectilinear"`:      with("regular", "rectilinear"),
			`chunk key encoding "fancy"`:    with("default", "fancy"),
			`transformer "t"`:               with("{", `{"storage_transformers": [{"name": "t"}],`),
			`extension "novel"`:             with("{", `{"novel": {},`),
			"zarr_format 4":                 with("3", "4"),
			"other than transpose":          codecs(`"numcodecs.delta", ` + sharded("[2]", `"bytes"`, checked, "end")),
			"over the limit of 2 GiB":       v3("[4]", "[4000000000]", `"int8"`, "0", `"bytes", "zstd"`),
		},
		false: {
			"is not a JSON object":      "",
			"not valid JSON":            sound[:40],
			"has more after":            sound + "{}",
			"is a group":                with(`"array"`, `"group"`),
			`"shape" is missing`:        with("[4]", "null"),
			`"shape" cannot be [1.5]`:   with("[4]", "[1.5]"),
			"is negative":               with("[4]", "[-4]"),
			"over the limit of 1 PiB":   with("[4]", "[9000000000000000000]"),
			"differ in rank":            with("[4]", "[4, 4]"),
			"is empty":                  v3("[4]", "[0]", `"int8"`, "0", `"bytes"`),
			"no codec turns":            codecs(""),
			"comes before":              codecs(`"zstd", "bytes"`),
			"comes after":               codecs(`"bytes", "bytes"`),
			"its scale is 0":            codecs(`{"name": "scale_offset", "configuration": {"scale": 0}}, "bytes"`),
			`0.5 is no value of "|i1"`:  codecs(`{"name": "scale_offset", "configuration": {"scale": 0.5}}, "bytes"`),
			`not made of "|b1"`:         codecs(`"numcodecs.packbits", "bytes"`),
			`"elementsize" cannot be`:   v2(`"<i2"`, "0", `{"id": "shuffle", "elementsize": "two"}`),
			"is no order":               codecs(`{"name": "transpose", "configuration": {"order": [1]}}, "bytes"`),
			"do not divide":             codecs(sharded("[3]", `"bytes"`, checked, "end")),
			"do not give it a fixed":    codecs(sharded("[2]", `"bytes"`, `"bytes", "zstd"`, "end")),
			"nested past the limit":     codecs(nested),
			"chunks, over the limit":    v3("[4]", "[1000000000]", `"int8"`, "0", sharded("[1]", `"bytes"`, checked, "end")),
			"strings, over the limit":   v3("[9000000000]", "[9]", `"string"`, `""`, `"vlen-utf8"`),
			"codecs in a row, over the": codecs(`"bytes"` + strings.Repeat(`, "zstd"`, maxCodecs)),
		},
	} {
		for want, metadata := range cases {
			key := v3Name
			if strings.Contains(metadata, `"dtype"`) {
				key = v2ArrayName
			}
			_, err := readAll(newObjects(key, metadata))
			if err == nil || !strings.HasPrefix(err.Error(), "memory/"+key) || !strings.Contains(err.Error(), want) ||
				errors.Is(err, errors.ErrUnsupported) != unsupported {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestToleratesHarmlessMetadata(t *testing.T) {
	sound := v3("[4]", "[4]", `"int8"`, "0", `"bytes"`)
	for _, metadata := range []string{
		"\uFEFF" + strings.ReplaceAll(sound, "\n", "\r\n") + "\r\n",
		`{"novel": {"must_understand": false}, "attributes": {"a": NaN}, "dimension_names": [null],` + sound[1:],
		v3("[0]", "[0]", `"int8"`, "0", `"bytes"`),
	} {
		if _, err := readAll(newObjects(v3Name, metadata)); err != nil {
			t.Error(err)
		}
	}
}

func TestAttributes(t *testing.T) {
	for _, c := range []struct{ key, text, want string }{
		{v3Name, `{"attributes": {"b": 2.0, "a": [NaN, "NaN"]}}`, `{"b": 2.0, "a": [null, "NaN"]}`},
		{v3Name, `{"attributes": {}}`, ""},
		{v3Name, `{"shape": []}`, ""},
		{v2AttributesName, `{"n": 18446744073709551615}`, `{"n": 18446744073709551615}`},
		{v2AttributesName, `[1]`, "refused"},
		{v2AttributesName, "{\"a\": \"\xe9\"}", "refused"},
		{v2GroupName, `{}`, ""},
	} {
		got, _, err := Attributes(newObjects(c.key, c.text), "")
		if err != nil {
			got = []byte("refused")
		}
		if string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.text, got, c.want)
		}
	}
}
