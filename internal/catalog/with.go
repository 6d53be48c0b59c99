package catalog

import (
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/views/arrays"
)

// extras holds the names that --with takes, by the kind of source that they add
// files to. Each kind's view looks for its own names in [Options.With].
var extras = []struct {
	kind  string
	names []string
}{
	{"calculations", derive.Extras()},
	{"arrays", []string{arrays.Decoded}},
}

// Extras returns the names that --with takes.
func Extras() (names []string) {
	for _, row := range extras {
		names = append(names, row.names...)
	}
	return names
}

// KindsWith returns the kinds of source that a name of --with adds files to.
func KindsWith(name string) (kinds []string) {
	for _, row := range extras {
		if slices.Contains(row.names, name) {
			kinds = append(kinds, row.kind)
		}
	}
	return kinds
}

func checkExtras(names []string) error {
	for _, name := range names {
		if KindsWith(name) == nil {
			return query.Mistakef("--with takes %s, not %q%s", strings.Join(Extras(), ", "), name, nearest.Hint(name, Extras()))
		}
	}
	return nil
}
