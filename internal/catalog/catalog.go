// Package catalog recognises sources, and puts their views together as one tree.
package catalog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/query"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
	"github.com/shardfs/shardfs/views/batches"
	"github.com/shardfs/shardfs/views/calcs"
)

// Options shape the tree.
type Options struct {
	// IndexDir is where indexes are saved; empty for nowhere.
	IndexDir string

	// Tier is the one tier of calculations to serve. If it is empty, that is
	// the highest there is under OneTier, and otherwise all are served.
	Tier    string
	OneTier bool
	Query   query.Query
	Only    []string
	Density bool

	TargetStd float64
	AllRoles  bool
	Epochs    int
	// Batches has a Size of 0 if there are to be none.
	Batches batches.Options
}

// Selects reports whether the options choose among calculations or their files.
func (o *Options) Selects() bool { return o.Tier != "" || o.Only != nil || !o.Query.IsZero() }

// A Source is a named, absolute path. Its Kind is set once it is recognised.
type Source struct{ Name, Path, Kind string }

// A Catalog is a snapshot of some sources.
type Catalog struct {
	Root    views.Dir
	Sources []Source

	// Store holds all calculation sources, of which Tiers and Selection are served.
	Store     *omol.Store
	Tiers     []string
	Selection omol.Selection

	env            *source.Env
	opts           *Options
	views          []*tree.View // by source; nil for calculations
	summariseStore func() ([]tree.Summary, error)
}

// Open recognises the sources.
func Open(env *source.Env, sources []Source, opts *Options) (*Catalog, error) {
	root := tree.NewFolder(time.Time{})
	c := &Catalog{Root: root, Store: omol.NewStore(env, opts.IndexDir), env: env, opts: opts}
	for _, s := range sources {
		kind, view, err := c.recognise(s.Name, s.Path)
		if err != nil {
			return nil, err
		}
		c.Sources = append(c.Sources, Source{Name: s.Name, Path: s.Path, Kind: kind})
		c.views = append(c.views, view)
		if err := graft(root, view); err != nil {
			return nil, fmt.Errorf("%s overlaps another source: %w; where names clash, NAME=PATH sets another", s.Path, err)
		}
	}
	view, err := c.calculations()
	if err != nil {
		return nil, err
	}
	if view != nil {
		c.summariseStore = sync.OnceValues(view.Summarise)
	}
	return c, graft(root, view)
}

func graft(root *tree.Folder, view *tree.View) error {
	if view == nil {
		return nil
	}
	for _, g := range view.Grafts {
		if err := root.Graft(g); err != nil {
			return err
		}
	}
	return nil
}

func (c *Catalog) recognise(name, path string) (string, *tree.View, error) {
	if _, err := c.env.Files.Stat(path); err != nil {
		return "", nil, err
	}
	var looked strings.Builder
	for _, kind := range kinds {
		view, err := kind.open(c, name, path)
		if !errors.Is(err, tree.ErrUnrecognised) {
			return kind.name, view, err
		}
		fmt.Fprintf(&looked, "\n  - %s", kind.signs)
	}
	// An unreadable path looks like nothing, so that is the cause to give.
	if err := unix.Access(path, unix.R_OK); err != nil {
		return "", nil, fmt.Errorf("%s: %w", path, err)
	}
	return "", nil, fmt.Errorf("%s is no known source. Looked for:%s", path, &looked)
}

// calculations returns the one view of all calculation sources, if there are any.
func (c *Catalog) calculations() (view *tree.View, err error) {
	opts, all := c.opts, c.Store.TierNames()
	switch {
	case len(all) == 0 && (opts.Selects() || opts.OneTier):
		return nil, errors.New("there is nothing to select from: no source is a calculation store")
	case len(all) == 0:
		return view, nil
	case opts.Tier != "" && !slices.Contains(all, opts.Tier):
		return nil, fmt.Errorf("the sources have no tier %s, only %s", opts.Tier, all[0])
	case opts.Tier != "":
		c.Tiers = []string{opts.Tier}
	case opts.OneTier:
		c.Tiers = all[len(all)-1:]
	default:
		c.Tiers = all
	}
	if c.Selection, err = opts.Query.Select(c.Store, c.Tiers, c.env.Log); err != nil {
		return nil, err
	}
	return calcs.New(c.env, c.Store, calcs.Options{Tiers: c.Tiers, Selection: c.Selection, Only: opts.Only, Density: opts.Density})
}

// Summarise describes each part of source i.
func (c *Catalog) Summarise(i int) ([]tree.Summary, error) {
	if view := c.views[i]; view != nil {
		return view.Summarise()
	}
	all, err := c.summariseStore()
	return slices.DeleteFunc(slices.Clone(all), func(s tree.Summary) bool { return s.Source != c.Sources[i].Path }), err
}

// ParseSource reads an argument that is PATH or NAME=PATH.
func ParseSource(arg string) Source {
	name, path, named := strings.Cut(arg, "=")
	if _, err := os.Lstat(arg); err == nil || !named || name == "" || strings.Contains(name, "/") {
		name, path = "", arg
	}
	if absolute, err := filepath.Abs(path); err == nil && path != "" {
		path = absolute
	}
	if name == "" {
		name = filepath.Base(path)
		if stem := strings.TrimSuffix(name, filepath.Ext(name)); stem != "" {
			name = stem
		}
	}
	return Source{Name: tree.Name(name), Path: path}
}
