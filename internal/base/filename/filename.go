// Package filename turns the ids of a source into distinct file names, and tells
// whether the paths that they make collide.
package filename

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A name stays well under NAME_MAX, to leave room for suffixes.
const (
	maxName     = 220
	keptPrefix  = 203
	digestBytes = 8
)

// Of returns the file name of an id. Most ids are their own name.
func Of(id string) string {
	switch id {
	case "":
		return "%"
	case ".":
		return "%2E"
	case "..":
		return "%2E%2E"
	}
	name := escape(id)
	if len(name) <= maxName {
		return name
	}
	cut := keptPrefix
	for cut > 0 && !utf8.RuneStart(name[cut]) {
		cut--
	}
	digest := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%s~%x", name[:cut], digest[:digestBytes])
}

func escape(id string) string {
	var name strings.Builder
	copied := 0
	for i := range len(id) {
		if c := id[i]; c == '/' || c < 0x20 || c == 0x7f {
			fmt.Fprintf(&name, "%s%%%02X", id[copied:i], c)
			copied = i + 1
		}
	}
	if copied == 0 {
		return id
	}
	return name.String() + id[copied:]
}

// Free appends "~" to name until taken reports false, and returns the result.
func Free(name string, taken func(name string) bool) string {
	for taken(name) {
		name += "~"
	}
	return name
}
