package pyjson

import (
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// Raw is the text of a JSON value as Python wrote it, without white space. Copying it
// keeps what decoding would lose: NaN, huge integers and lone surrogates.
type Raw string

// Parse checks that text is one JSON value, and returns it without white space.
func Parse(text []byte) (Raw, error) {
	if strict := Strict(text); !json.Valid(strict) {
		return "", json.Unmarshal(strict, new(json.RawMessage))
	}
	text = withoutBOM(text)
	compact, copied := make([]byte, 0, len(text)), 0
	for i, c := range outsideStrings(text) {
		if c <= ' ' {
			compact, copied = append(compact, text[copied:i]...), i+1
		}
	}
	return Raw(append(compact, text[copied:]...)), nil
}

// IsInteger reports whether r is a number without a point or an exponent, which Python
// reads as an int.
func (r Raw) IsInteger() bool { return r != "" && strings.TrimLeft(string(r), "-0123456789") == "" }

// Text returns the value of a string, and whether r is one.
func (r Raw) Text() (text string, ok bool) {
	if r == "" || r[0] != '"' {
		return "", false
	}
	if inner := string(r[1 : len(r)-1]); !strings.Contains(inner, `\`) && utf8.ValidString(inner) {
		return inner, true
	}
	err := json.Unmarshal([]byte(r), &text)
	return text, err == nil
}

// Elements returns the values of a list, and whether r is one.
func (r Raw) Elements() ([]Raw, bool) {
	if r == "" || r[0] != '[' {
		return nil, false
	}
	return r.parts(), true
}

// A RawMember is a key and its value.
type RawMember struct {
	Key   string
	Value Raw
}

// Members returns the members of an object in order. As in Python, a key that
// is repeated has its first place and its last value.
func (r Raw) Members() ([]RawMember, error) {
	if r == "" || r[0] != '{' {
		return nil, errors.New("is not a JSON object")
	}
	var members []RawMember
	places := make(map[string]int)
	for parts := r.parts(); len(parts) > 0; parts = parts[2:] {
		var key string
		if err := json.Unmarshal([]byte(parts[0]), &key); err != nil {
			return nil, err
		}
		if _, seen := places[key]; !seen {
			places[key], members = len(members), append(members, RawMember{Key: key})
		}
		members[places[key]].Value = parts[1]
	}
	return members, nil
}

// parts splits a list or an object at its top-level commas and colons.
func (r Raw) parts() []Raw {
	inside := r[1 : len(r)-1]
	if inside == "" {
		return nil
	}
	var parts []Raw
	start, depth := 0, 0
	for i, c := range outsideStrings(inside) {
		switch {
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case depth == 0 && (c == ',' || c == ':'):
			parts, start = append(parts, inside[start:i]), i+1
		}
	}
	return append(parts, inside[start:])
}
