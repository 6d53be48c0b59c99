package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// stderrLog returns the logger of commands that run in the foreground.
func stderrLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(progress.Above(os.Stderr), &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// A job is the opened tree of a command that runs in the foreground.
type job struct {
	*catalog.Catalog
	spec *treeSpec
}

// startJob opens the sources. If adjust is not nil, it may first change the options that
// the flags gave.
func startJob(c *cli.Context, sources []string, adjust func(*catalog.Options)) (*job, error) {
	spec, err := parseTreeFlags(c, sources)
	if err != nil {
		return nil, err
	}
	if adjust != nil {
		adjust(&spec.options)
	}
	if err := spec.connect(c.Context, stderrLog()); err != nil {
		return nil, err
	}
	opened, err := spec.open(stderrLog())
	return &job{opened, spec}, err
}

// outcome returns err, or else an error if the command has logged damage and gone on.
func (j *job) outcome(err error) error { return cmp.Or(err, j.Log.Err()) }

// startJobAt opens the sources of the arguments SOURCE... PATH, and also returns PATH in
// the form that [io/fs] expects.
func startJobAt(c *cli.Context, args []string) (*job, string, error) {
	if len(args) < 2 || catalog.ParseSource(args[len(args)-1]).IsRemote() {
		return nil, "", usagef(c, "a SOURCE and a PATH in its tree are needed")
	}
	j, err := startJob(c, args[:len(args)-1], nil)
	return j, cmp.Or(path.Clean("/" + args[len(args)-1])[1:], "."), err
}

// resolve returns the node at a path that the user has typed.
func (j *job) resolve(name string) (views.Node, error) {
	node, err := tree.Resolve(j.Root, name)
	if errors.Is(err, views.ErrNotFound) {
		if meant := tree.NearestPath(j.Root, name); meant != "" {
			err = fmt.Errorf("%w; did you mean %q?", err, meant)
		}
	}
	return node, err
}

// eachListing visits the chosen calculations of each dataset.
func (j *job) eachListing(visit func(*calc.Dataset, *calc.Listing) error) error {
	return j.Store.EachListing(j.Selection, j.Tiers, visit)
}
