// Package pyyaml reads values from a YAML document as Python's PyYAML does.
// That follows YAML 1.1, where 010 is eight, 1_000 a number and 1e4 text, and
// it lets the last of two equal keys win.
package pyyaml

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Node is a place in a document, which may hold nothing. Aliases are followed
// on demand, so a document cannot grow by being read.
type Node struct {
	node *yaml.Node
	path string
}

// Parse returns the root of a document.
func Parse(text []byte) (Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
		return Node{}, err
	}
	return Node{node: document.Content[0]}, nil
}

// Path returns the dotted keys that lead to n.
func (n Node) Path() string { return strings.TrimPrefix(n.path, ".") }

// Exists reports whether the document has something at n.
func (n Node) Exists() bool { return n.node != nil }

// Get returns the node that keys lead to, through nested mappings.
func (n Node) Get(keys ...string) Node {
	for _, key := range keys {
		n = Node{lookup(n.node, key, make(map[*yaml.Node]bool)), n.path + "." + key}
	}
	return n
}

func lookup(mapping *yaml.Node, key string, seen map[*yaml.Node]bool) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode || seen[mapping] {
		return nil
	}
	seen[mapping] = true
	var merged []*yaml.Node // in order of precedence
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		switch name, value := resolve(mapping.Content[i]), resolve(mapping.Content[i+1]); {
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		case name.Value == key:
			return value
		}
	}
	for _, other := range merged {
		if value := lookup(resolve(other), key, seen); value != nil {
			return value
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Items returns the items of a sequence, and nothing for any other node.
func (n Node) Items() []Node {
	if n.node == nil || n.node.Kind != yaml.SequenceNode {
		return nil
	}
	items := make([]Node, len(n.node.Content))
	for i, item := range n.node.Content {
		items[i] = Node{resolve(item), fmt.Sprintf("%s[%d]", n.path, i)}
	}
	return items
}

var (
	integerPattern = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	floatPattern   = regexp.MustCompile(`^([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?$`)
	nulls          = []string{"", "~", "null", "Null", "NULL"}
	truths         = []string{"yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
	falsehoods     = []string{"no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
)

// Scalar returns a *big.Int, a float64, a bool or a string. It returns nil for null, and
// for a node that is not a scalar. Dates, infinities and floats in base 60 are left as
// text.
func (n Node) Scalar() any {
	if n.node == nil || n.node.Kind != yaml.ScalarNode {
		return nil
	}
	text, tag := n.node.Value, ""
	if n.node.Style&yaml.TaggedStyle != 0 {
		tag = n.node.Tag
	} else if n.node.Style != 0 { // quoted, or a block
		tag = "!!str"
	}
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case tag == "!!str":
	case tag == "!!float" || floatPattern.MatchString(text):
		if number, err := strconv.ParseFloat(digits, 64); err == nil {
			return number
		}
	case integerPattern.MatchString(text):
		if number, ok := parseInteger(digits); ok {
			return number
		}
	case slices.Contains(nulls, text):
		return nil
	case slices.Contains(truths, text), slices.Contains(falsehoods, text):
		return slices.Contains(truths, text)
	}
	return text
}

// parseInteger parses an integer in base 60, such as 1:30, or with one of Go's base
// prefixes, which include YAML's.
func parseInteger(text string) (*big.Int, bool) {
	places := strings.Split(text, ":")
	number, ok := new(big.Int).SetString(places[0], 0)
	for _, place := range places[1:] {
		digit, _ := strconv.Atoi(place) // the pattern admits only 0 to 59
		number.Add(number.Mul(number, big.NewInt(60)), big.NewInt(int64(digit*number.Sign())))
	}
	return number, ok
}
