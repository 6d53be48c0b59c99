// Package catalog recognises sources, and puts their views together as one tree.
package catalog

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/internal/views/calcs"
	"github.com/shardfs/shardfs/views"
)

// Options shape the tree. The parts of an export must agree on every field that is
// not tagged shapes:"no".
type Options struct {
	Store calc.Options
	// Kind, if set, is the only kind that sources are recognised as.
	Kind string
	// Lenient leaves out, with a warning, what would otherwise be an error.
	Lenient bool
	// Strict scans the whole tree for omissions before any of it is served.
	Strict bool `shapes:"no"`
	// CheckWhole verifies a zip entry's CRC-32 before any of it is used, which may
	// take far longer than reading the part that is wanted.
	CheckWhole bool `shapes:"no"`

	// Tier is the only tier of calculations to serve. If it is empty, all tiers are
	// served, or only the highest with OneTier or ChosenOnly.
	Tier string
	// OneTier is set by commands that work only on calculations, in one tier. Open
	// then fails if no source has any.
	OneTier bool
	// ChosenOnly leaves out the tables, and the sources of which Only picks nothing.
	ChosenOnly bool
	Query      query.Query `shapes:"no"` // the selected calculations go into the inputs instead
	Only       []string
	// With names the optional files to add. See [Extras].
	With []string
	// Float32 rounds the square matrices over basis functions to f4.
	Float32 bool

	TargetStd float64
	AllRoles  bool
	Epochs    int
	Batches   batches.Options
}

// Selects reports whether the options choose among calculations or among files.
func (o *Options) Selects() bool { return o.Tier != "" || o.Only != nil || !o.Query.IsZero() }

// DefaultCacheSize is the default of --cache-size.
const DefaultCacheSize = 512 << 20

// A Catalog is the tree of some sources. It shows each as it was when first read.
type Catalog struct {
	Root    views.Dir
	Sources []Source
	// BareExports are the paths of the sources that are exports with neither a record
	// nor checksum lists, and so cannot be verified.
	BareExports []string
	// Log records what has been left out of the tree so far.
	Log *omission.Log

	// Store holds all calculations of the sources. Tiers and Selection say which of
	// them are served.
	Store     *calc.Store
	Tiers     []string
	Selection calc.Selection

	opts   *Options
	views  []*tree.View    // by source; nil for one that has only calculations
	calcs  *tree.View      // nil if no source has any
	stores []batches.Store // the sources of calculations, by name
	caches []activationCache
	// chosenActivations are the names of --dataset that apply to the caches.
	chosenActivations []string
}

// Open recognises the sources and builds their tree. [Connect] must have been called
// on them.
func Open(logger *slog.Logger, sources []Source, given *Options) (*Catalog, error) {
	opts, err := given.Checked()
	if err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return opts.Kind != "" && k.name != opts.Kind })
	log := omission.NewLog(logger)
	log.Lenient = opts.Lenient
	c := &Catalog{Log: log, Store: calc.NewStore(log, opts.Store), opts: &opts}
	for _, s := range sources {
		if err := c.add(s, allowed); err != nil {
			return nil, err
		}
	}
	if err := c.viewActivations(); err != nil {
		return nil, err
	}
	if c.calcs, err = c.calculations(); err != nil {
		return nil, err
	}
	c.separateBatches()
	chosen, err := c.choose()
	if err == nil {
		c.Root, err = c.join(chosen)
	}
	if err == nil && opts.Strict {
		err = c.scan()
	}
	return c, err
}

func (c *Catalog) add(s Source, allowed []*kind) error {
	found, err := recognise(s.Files.Root(), allowed)
	if err != nil {
		return err
	}
	if c.opts.CheckWhole {
		if err := found.inZip.checkFirst(); err != nil {
			return err
		}
	}
	if err := found.inZip.ReportSkipped(c.Log); err != nil {
		return err
	}
	if found.outranked != "" {
		c.Log.Warn("other calculations lie beside the source, and are not served; give them a folder of their own", "source", found.top.String(), "others", found.outranked)
	}
	if found.passedOver != nil {
		if err := c.Log.LeaveOut("the rest", omission.Unmet(found.passedOver)); err != nil {
			return err
		}
	}
	s.Kind = found.kind.name
	if s.prefix != "" && s.Kind != "calculations" {
		return query.Mistakef("%s holds %s, and NAME/=PATH is for calculations; write NAME=PATH", s.Path, s.Kind)
	}
	if found.depth > 0 && !s.named {
		s.Name = defaultName(found.top.String())
	}
	c.Sources = append(c.Sources, s)
	view, err := found.kind.open(c, s, found.top)
	c.views = append(c.views, view)
	return err
}

// addFact describes the source that is being added.
func (c *Catalog) addFact(name string, value any) {
	s := &c.Sources[len(c.Sources)-1]
	s.Facts = append(s.Facts, tree.Fact{Name: name, Value: value})
}

// scan finds all omissions now, so that a strict job fails before it starts
// rather than hours into it.
func (c *Catalog) scan() error {
	for _, view := range append(slices.Clip(c.views), c.calcs) {
		if view != nil && view.Scan != nil {
			if err := view.Scan(); err != nil {
				return err
			}
		}
	}
	return nil
}

// calculations returns the one view of all calculation sources, if there are any.
func (c *Catalog) calculations() (view *tree.View, err error) {
	opts, all := c.opts, c.Store.TierNames()
	switch {
	case len(all) == 0 && (opts.Tier != "" || !opts.Query.IsZero() || opts.OneTier):
		return nil, c.nothingToSelect()
	case len(all) == 0:
		return view, nil
	case opts.Tier != "" && !slices.Contains(all, opts.Tier):
		return nil, fmt.Errorf("the sources have no tier %s, only %s", opts.Tier, all[0])
	case opts.Tier != "":
		c.Tiers = []string{opts.Tier}
	case opts.OneTier || opts.ChosenOnly:
		c.Tiers = all[len(all)-1:]
	default:
		c.Tiers = all
	}
	scope, err := c.scope()
	if err != nil {
		return nil, err
	}
	if c.Selection, err = opts.Query.Select(c.Store, scope, c.Log); err != nil {
		return nil, err
	}
	view, err = calcs.New(c.Log, c.Store, c.calcOptions())
	if err != nil || !opts.Batches.AreAsked() {
		return view, err
	}
	return c.withBatches(view)
}

// nothingToSelect returns the error for a selection without any calculations, with
// advice for the kinds of source that there are.
func (c *Catalog) nothingToSelect() error {
	advice := "Pick the files of other sources with --only"
	if c.caches != nil {
		advice = "Of an activation cache, ls, export and mount take shards by --dataset and layers by --only, and --batch-size with --epochs gives shuffled examples"
	} else if slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Kind == "arrays" }) {
		advice += ". For OMol_CSH, name the HDF5 file itself; its first groups must lead to a calculation"
	}
	return errors.New("there is nothing to select from: no source is a calculation store. " + advice)
}

// scope returns the tiers to select from. It refuses a source that would add
// nothing to a command or to batches, because they use a tier that it lacks.
func (c *Catalog) scope() (query.Scope, error) {
	scope, highest := query.Scope{Tiers: c.Tiers}, c.Tiers[len(c.Tiers)-1]
	isOneTier := c.opts.OneTier || c.opts.ChosenOnly
	if c.opts.Tier != "" || !isOneTier && !c.opts.Batches.AreAsked() {
		return scope, nil
	}
	scope.Needed = highest
	for _, store := range c.stores {
		lower := slices.DeleteFunc(slices.Clone(store.Sources), func(top source.Path) bool { return c.Store.Tier(highest).HasFolderIn(top.Source()) })
		if !isOneTier && len(lower) == len(store.Sources) { // its batches use its own highest tier
			scope.Needed = ""
			continue
		}
		for _, top := range lower {
			if err := c.Log.LeaveOut("it", query.OnlyInTier("all of "+top.String(), calc.Tiers[0], highest)); err != nil {
				return scope, err
			}
		}
	}
	return scope, nil
}

func (c *Catalog) calcOptions() calcs.Options {
	return calcs.Options{Tiers: c.Tiers, Selection: c.Selection, Only: c.opts.Only, With: c.opts.With, Float32: c.opts.Float32}
}

// Summarise describes the parts of each source.
func (c *Catalog) Summarise() (bySource [][]tree.Summary, err error) {
	var datasets []tree.Summary
	if c.calcs != nil {
		datasets, err = c.calcs.Summarise()
	}
	bySource = make([][]tree.Summary, len(c.Sources))
	for i := 0; i < len(c.Sources) && err == nil; i++ {
		if c.Sources[i].Kind != "calculations" {
			bySource[i], err = c.views[i].Summarise()
		} else {
			bySource[i] = slices.DeleteFunc(slices.Clone(datasets), func(s tree.Summary) bool { return s.Source != c.Sources[i].Files })
		}
	}
	return bySource, err
}
