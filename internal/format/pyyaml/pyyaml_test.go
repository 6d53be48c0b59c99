package pyyaml

import (
	"fmt"
	"strings"
	"testing"
)

func describe(n Node) string { return fmt.Sprintf("%[1]T %[1]v", n.Scalar()) }

func TestScalarsFollowYAML11(t *testing.T) {
	for text, want := range map[string]string{
		"0": "*big.Int 0", "010": "*big.Int 8", "-0x1F": "*big.Int -31", "0b11": "*big.Int 3", "+1_000": "*big.Int 1000",
		"-1:30": "*big.Int -90", "123456789012345678901": "*big.Int 123456789012345678901",
		"1.": "float64 1", ".5": "float64 0.5", "1.0e+4": "float64 10000", "!!float 1e4": "float64 10000",
		"1e4": "string 1e4", "1.0e4": "string 1.0e4", "08": "string 08", "0o7": "string 0o7", `"7"`: "string 7", "!!str 7": "string 7",
		"yes": "bool true", "Off": "bool false", "y": "string y", "~": "<nil> <nil>", "": "<nil> <nil>", "[1]": "<nil> <nil>",
	} {
		root, err := Parse([]byte("\ufeffkey: " + text + "\r\n"))
		if got := describe(root.Get("key")); err != nil || got != want {
			t.Errorf("%s is %s, want %s; error %v", text, got, want, err)
		}
	}
}

const merges = `
a: &a {x: 1, y: 1}
b: &b {x: 2, z: 2}
c: {y: 3, <<: [*a, *b], y: 4, list: [*a, 5]}
`

func TestMergesAliasesAndRepeatedKeys(t *testing.T) {
	root, err := Parse([]byte(merges))
	if err != nil {
		t.Fatal(err)
	}
	c := root.Get("c")
	inList := c.Get("list").Items()[0].Get("y")
	if got := fmt.Sprint(c.Get("x").Scalar(), c.Get("y").Scalar(), c.Get("z").Scalar(), inList.Scalar()); got != "1 4 2 1" {
		t.Errorf("got %s", got)
	}
	if absent := c.Get("x", "deeper"); absent.Exists() || absent.Path() != "c.x.deeper" || inList.Path() != "c.list[0].y" {
		t.Errorf("paths are %s and %s", absent.Path(), inList.Path())
	}
}

func TestMergesThatDoubleAreSearchedOnce(t *testing.T) {
	var text strings.Builder
	text.WriteString("k0: &k0 {x: 1}\n")
	for i := range 100 {
		fmt.Fprintf(&text, "k%[2]d: &k%[2]d {<<: [*k%[1]d, *k%[1]d]}\n", i, i+1)
	}
	root, err := Parse([]byte(text.String()))
	if err != nil || root.Get("k100", "absent").Exists() || !root.Get("k100", "x").Exists() {
		t.Errorf("the lookup is wrong; error %v", err)
	}
}
