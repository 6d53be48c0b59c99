package zarr

import (
	"slices"
	"strconv"
	"strings"
)

// A keyEncoding turns the position of a stored object in the grid into its key.
type keyEncoding struct {
	prefix, separator string
	// maybeNested is set if format 2 metadata names no separator. The default is ".",
	// but before zarr-python 2.8 an array in a NestedDirectoryStore had "/" and did not
	// say so. Any chunk may be absent, so both are tried for each.
	maybeNested bool
}

// keys returns the keys that the object at position may have, in the order in
// which they are to be tried.
func (e keyEncoding) keys(position []int64) []string {
	if e.maybeNested && len(position) > 1 {
		return []string{e.key(position, e.separator), e.key(position, "/")}
	}
	return []string{e.key(position, e.separator)}
}

func (e keyEncoding) key(position []int64, separator string) string {
	key := []byte(e.prefix)
	for _, index := range position {
		if len(key) > 0 {
			key = append(key, separator...)
		}
		key = strconv.AppendInt(key, index, 10)
	}
	if len(key) == 0 {
		return "0"
	}
	return string(key)
}

// position returns the position of the object at key, and whether key is valid in a grid
// with counts objects along each axis.
func (e keyEncoding) position(key string, counts []int64) ([]int64, bool) {
	parts := strings.FieldsFunc(strings.TrimPrefix(key, e.prefix), func(c rune) bool { return c == '.' || c == '/' })
	position := make([]int64, len(counts))
	for i := range min(len(parts), len(counts)) {
		index, err := strconv.ParseInt(parts[i], 10, 64)
		if err != nil || index < 0 || index >= counts[i] {
			return nil, false
		}
		position[i] = index
	}
	return position, slices.Contains(e.keys(position), key)
}
