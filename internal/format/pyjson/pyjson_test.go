package pyjson

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestFloatsAreSpeltAsPythonDoes(t *testing.T) {
	for want, f := range map[string]float64{
		"2.0": 2, "-0.0": math.Copysign(0, -1), "0.0001": 1e-4, "1e-05": 1e-5, "1e+16": 1e16, "1000000000000000.0": 1e15, "null": math.Inf(-1),
	} {
		if got := AppendFloat(nil, f); string(got) != want {
			t.Errorf("%v is spelt %s, want %s", f, got, want)
		}
	}
}

func TestFloatsReadBackToTheSameBits(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		f := rng.NormFloat64() * math.Pow10(rng.IntN(60)-30)
		text := AppendFloat(nil, f)
		if back, err := strconv.ParseFloat(string(text), 64); err != nil || back != f || !bytes.ContainsAny(text, ".e") {
			t.Fatalf("%v is spelt %s", f, text)
		}
	}
}

func TestStrictLeavesStringsAlone(t *testing.T) {
	got := Strict([]byte(`{"NaN\" NaN": [NaN, -Infinity, "\\", Infinity]}`))
	if want := `{"NaN\" NaN": [null, null, "\\", null]}`; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func FuzzStrict(f *testing.F) {
	f.Add([]byte(`{"a NaN\"": [NaN, -Infinity]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if got := Strict(text); json.Valid(text) && !bytes.Equal(got, text) {
			t.Errorf("valid JSON became %s", got)
		}
		if HasInfinity(text) && json.Valid(text) {
			t.Error("valid JSON has an infinity")
		}
		if json.Valid(text) && !HasInfinity(slices.Concat([]byte("["), text, []byte(",-Infinity]"))) {
			t.Error("an infinity after valid JSON is missed")
		}
	})
}
