package pyjson

import (
	"strings"
	"testing"
)

func TestIndent(t *testing.T) {
	brackets := strings.Repeat("[", 9000)
	if got, want := string(Indent([]byte(` {"\"`+brackets+`":[1]}`))), "{\n  \"\\\""+brackets+"\": [\n    1\n  ]\n}\n"; got != want {
		t.Errorf("brackets in a string give %.80q", got)
	}
	for name, text := range map[string]string{
		"deep":          brackets + strings.Repeat("]", 9000),
		"deep and long": brackets[:100] + strings.Repeat("0,", 400_000) + "0" + strings.Repeat("]", 100),
	} {
		if got := Indent([]byte(text)); string(got) != text+"\n" {
			t.Errorf("a %s document of %d bytes became one of %d", name, len(text), len(got))
		}
	}
}
