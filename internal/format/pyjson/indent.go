package pyjson

import (
	"bytes"
	"encoding/json"
)

const (
	indentation = "  "
	// maxIndentation bounds the white space that is added to a document. It
	// grows with the square of the nesting: 18 KB of brackets would get 160 MB.
	maxIndentation = 64 << 20
)

// Indent returns valid JSON as the content of a .json file. It is indented,
// unless that would add over 64 MiB to it.
func Indent(text []byte) []byte {
	text = bytes.TrimSpace(text)
	var out bytes.Buffer
	if indentationSize(text) > maxIndentation || json.Indent(&out, text, "", indentation) != nil { // json.Indent fails past 10,000 levels
		out.Write(text)
	}
	return append(out.Bytes(), '\n')
}

// indentationSize returns about how many bytes the indentation of text takes.
func indentationSize(text []byte) int {
	levels, depth := 0, 0
	for _, c := range outsideStrings(text) {
		switch c {
		case '[', '{':
			depth++
			levels += depth
		case ']', '}':
			depth--
			levels += depth
		case ',':
			levels += depth
		}
	}
	return levels * len(indentation)
}
