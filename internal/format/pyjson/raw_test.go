package pyjson

import (
	"slices"
	"testing"
)

const awkward = `{"a" : 1, "list": [ NaN, "x\\", "\" ,]\udc80", {"k": [1, 2]}, -Infinity ],
	"big": 123456789012345678901234567890, "a": []}`

func TestRawKeepsPythonsSpelling(t *testing.T) {
	raw, err := Parse([]byte("\ufeff" + awkward))
	if err != nil {
		t.Fatal(err)
	}
	members, err := raw.Members()
	want := []RawMember{{"a", `[]`}, {"list", `[NaN,"x\\","\" ,]\udc80",{"k":[1,2]},-Infinity]`}, {"big", `123456789012345678901234567890`}}
	if err != nil || !slices.Equal(members, want) {
		t.Fatalf("members are %q with error %v, want %q", members, err, want)
	}
	elements, _ := members[1].Value.Elements()
	if want := []Raw{`NaN`, `"x\\"`, `"\" ,]\udc80"`, `{"k":[1,2]}`, `-Infinity`}; !slices.Equal(elements, want) {
		t.Errorf("elements are %q, want %q", elements, want)
	}
	if _, err := Parse([]byte(`{"a": 1`)); err == nil {
		t.Error("a cut object passes")
	}
}

func FuzzRaw(f *testing.F) {
	f.Add([]byte(awkward))
	f.Add([]byte("[" + awkward + ", 2]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		raw, err := Parse(text)
		if err != nil {
			return
		}
		if elements, ok := raw.Elements(); ok && Raw(Append(nil, elements)) != raw {
			t.Errorf("%q has the elements %q", raw, elements)
		}
		if _, err := raw.Members(); err != nil && raw[0] == '{' {
			t.Errorf("%q has no members: %v", raw, err)
		}
	})
}
