package catalog

import (
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/views/arrays"
	"github.com/shardfs/shardfs/internal/views/calcs"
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

// refuseIdleExtras refuses a name of --with that adds no file to any selected
// calculation. Only the commands that go on to read everything search a large store.
func (c *Catalog) refuseIdleExtras() error {
	tier := c.Tiers[len(c.Tiers)-1]
	for _, name := range c.opts.With {
		needs := derive.Needs(name, tier)
		if needs == "" {
			continue
		}
		isIdle, err := calcs.IsIdleExtra(c.Store, c.calcOptions(), name, c.opts.CheckWhole || c.opts.Strict)
		if isIdle {
			cause := query.Mistakef("--with %s adds no file, since it needs %s, which no selected calculation has. Drop it, or choose other calculations", name, needs)
			err = c.Log.LeaveOut("it", omission.Unmet(cause))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkExtras(names []string) error {
	for _, name := range names {
		if KindsWith(name) == nil {
			return query.Mistakef("--with takes %s, not %q%s", strings.Join(Extras(), ", "), name, nearest.Hint(name, Extras()))
		}
	}
	return nil
}
