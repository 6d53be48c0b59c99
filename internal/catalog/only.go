package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/calcs"
)

// A choice is how --only applies to the views.
type choice struct {
	calcs    bool                // whether calculations are served; their view applies the globs itself
	filtered map[*tree.View]bool // the other views that are served; true if the globs filter them
}

// choose decides which views are served. It refuses a glob of --only that matches no
// file, which the code here calls idle.
func (c *Catalog) choose() (choice, error) {
	chosen := choice{calcs: c.calcs != nil, filtered: make(map[*tree.View]bool)}
	only := c.opts.Only
	idle := slices.Clone(only)
	if c.calcs != nil && only != nil {
		var err error
		if idle, err = calcs.IdleGlobs(c.Store, c.calcOptions()); err != nil {
			return chosen, err
		}
		chosen.calcs = len(idle) < len(only)
	}
	for i, view := range c.views {
		if view == nil {
			continue
		}
		found := tree.NonePicked
		for _, glob := range only {
			if found == tree.SomePicked && !slices.Contains(idle, glob) {
				continue
			}
			finding := tree.Globs{glob}.Search(view)
			found = max(found, finding)
			if finding != tree.NonePicked {
				idle = slices.DeleteFunc(idle, func(other string) bool { return other == glob })
			}
		}
		switch {
		case found == tree.SomePicked, found == tree.Undecided && !chosen.calcs:
			chosen.filtered[view] = true
		case !c.opts.ChosenOnly && (only == nil || chosen.calcs):
			// The globs match only calculations, so they do not restrict this source.
			chosen.filtered[view] = false
		case only == nil && c.chosenActivations != nil && c.Sources[i].Kind == "activations":
			chosen.filtered[view] = false
		case c.Sources[i].Kind == "calculations": // OMol_CSH, whose calculations are still served
		case only != nil:
			c.Log.Warn("--only matches no file of a source", "source", c.Sources[i].Path)
		default:
			cause := fmt.Errorf("%s holds no calculations, so the selection chooses nothing of it. Pick its files with --only, or give it a command of its own", c.Sources[i].Path)
			if err := c.Log.LeaveOut("it", omission.Unmet(cause)); err != nil {
				return chosen, err
			}
		}
	}
	return chosen, c.reportIdle(idle, chosen)
}

func (c *Catalog) reportIdle(idle []string, chosen choice) error {
	switch globs := strings.Join(idle, ","); {
	case len(idle) == 0:
	case len(idle) == len(c.opts.Only) && c.calcs == nil:
		return query.Mistakef("--only %q matches no file; globs look like 12.npy or obs/*, and `shardfs ls` shows the names", globs)
	case len(idle) == len(c.opts.Only), c.opts.OneTier && !chosen.calcs:
		return query.Mistakef("--only %q matches no file of a calculation in /%s; globs look like fock_*.npy or atoms/*, and those such as density_*.npy or pyscf/* need --with",
			strings.Join(c.opts.Only, ","), strings.Join(c.Tiers, " or /"))
	default:
		if err := c.Log.LeaveOut("it", omission.Unmet(query.Mistakef("%q in --only matches no file. Correct it, or add the --with that it needs", globs))); err != nil {
			return err
		}
	}
	if c.calcs != nil && !chosen.calcs {
		c.Log.Warn("--only matches no file of a calculation")
	}
	return nil
}
