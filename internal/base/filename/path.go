package filename

import (
	"slices"
	"strings"
)

// IsWithin reports whether path equals outer or lies below it.
func IsWithin(path, outer string) bool { return strings.HasPrefix(path+"/", outer+"/") }

// OverlapsAny reports whether at equals, contains or lies below any of paths.
func OverlapsAny(paths []string, at string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return IsWithin(other, at) || IsWithin(at, other) })
}
