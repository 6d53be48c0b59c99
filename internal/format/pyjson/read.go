package pyjson

import "bytes"

var constants = [][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

// Strict returns Python's JSON with its bare NaN, Infinity and -Infinity
// replaced by null, for encoding/json to parse.
func Strict(text []byte) []byte {
	return replaceConstants(text, func([]byte) string { return "null" })
}

// Quoted is like Strict, but turns each constant into a string.
func Quoted(text []byte) []byte {
	return replaceConstants(text, func(constant []byte) string { return `"` + string(constant) + `"` })
}

func replaceConstants(text []byte, replacement func(constant []byte) string) []byte {
	if !bytes.Contains(text, constants[0]) && !bytes.Contains(text, constants[1]) {
		return text
	}
	var out []byte
	copied, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '"':
			inString = !inString
		case inString && text[i] == '\\':
			i++
		case !inString:
			for _, constant := range constants {
				if bytes.HasPrefix(text[i:], constant) {
					out = append(append(out, text[copied:i]...), replacement(constant)...)
					copied = i + len(constant)
					i = copied - 1
					break
				}
			}
		}
	}
	return append(out, text[copied:]...)
}
