package pyjson

import (
	"bytes"
	"iter"
)

var constants = [][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

// Strict returns Python's JSON in a form that encoding/json parses: without a byte
// order mark, and with its bare NaN, Infinity and -Infinity replaced by null.
func Strict(text []byte) []byte {
	return replaceConstants(withoutBOM(text), func([]byte) string { return "null" })
}

// Quoted is like Strict, but turns each constant into a string.
func Quoted(text []byte) []byte {
	return replaceConstants(withoutBOM(text), func(constant []byte) string { return `"` + string(constant) + `"` })
}

// HasInfinity reports whether text has a bare Infinity or -Infinity, which [Strict] loses.
func HasInfinity(text []byte) bool {
	if !bytes.Contains(text, constants[1]) {
		return false
	}
	for _, c := range outsideStrings(text) {
		if c == 'I' { // no other token has that letter
			return true
		}
	}
	return false
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

func replaceConstants(text []byte, replacement func(constant []byte) string) []byte {
	if !bytes.Contains(text, constants[0]) && !bytes.Contains(text, constants[1]) {
		return text
	}
	var out []byte
	copied := 0
	for i := range outsideStrings(text) {
		for _, constant := range constants {
			if i >= copied && bytes.HasPrefix(text[i:], constant) {
				out = append(append(out, text[copied:i]...), replacement(constant)...)
				copied = i + len(constant)
			}
		}
	}
	return append(out, text[copied:]...)
}

// outsideStrings yields the bytes of text that are outside strings, with their offsets.
// The scanner of encoding/json cannot do that, since it stops at a NaN.
func outsideStrings[T ~string | ~[]byte](text T) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		for i, inString := 0, false; i < len(text); i++ {
			switch c := text[i]; {
			case c == '"':
				inString = !inString
			case inString && c == '\\':
				i++
			case !inString && !yield(i, c):
				return
			}
		}
	}
}
