package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
)

// stderrLog returns the logger of commands that run in the foreground.
func stderrLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// A job is a foreground command's tree. Damage does not stop a job, but is
// logged and decides its exit status.
type job struct {
	*catalog.Catalog
	spec   *treeSpec
	log    *slog.Logger
	losses losses
}

// startJob opens the sources, after adjust has had its say on the options.
func startJob(c *cli.Context, sources []string, adjust func(*catalog.Options)) (*job, error) {
	spec, err := parseTreeFlags(c, sources)
	if err != nil {
		return nil, err
	}
	if adjust != nil {
		adjust(&spec.options)
	}
	j := &job{spec: spec}
	j.log = slog.New(lossRecorder{stderrLog().Handler(), &j.losses})
	j.Catalog, err = spec.open(source.NewEnv(spec.cacheSize, j.log))
	return j, err
}

// outcome returns err, or a failure if any damage was logged.
func (j *job) outcome(err error) error {
	if err == nil && len(j.losses.damaged) > 0 {
		return exitCode(1)
	}
	return err
}

// losses are the causes of what the views have left out of the tree.
type losses struct {
	mu                  sync.Mutex
	damaged, incomplete []string
}

// A lossRecorder takes losses from the log.
type lossRecorder struct {
	slog.Handler
	*losses
}

func (h lossRecorder) Handle(ctx context.Context, record slog.Record) error {
	cause := errors.New(record.Message)
	for attr := range record.Attrs {
		if err, ok := attr.Value.Any().(error); ok {
			cause = err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if record.Level >= slog.LevelError {
		h.damaged = append(h.damaged, cause.Error())
	} else if errors.Is(cause, source.ErrIncomplete) {
		h.incomplete = append(h.incomplete, cause.Error())
	}
	return h.Handler.Handle(ctx, record)
}

// startJobAt takes SOURCE... PATH, and returns the path as [io/fs] spells it.
func startJobAt(c *cli.Context, args []string) (*job, string, error) {
	if len(args) < 2 {
		return nil, "", usagef(c, "a SOURCE and a PATH in its tree are needed")
	}
	j, err := startJob(c, args[:len(args)-1], nil)
	return j, cmp.Or(path.Clean("/" + args[len(args)-1])[1:], "."), err
}

// eachListing visits the chosen calculations of each dataset.
func (j *job) eachListing(visit func(*omol.Dataset, *omol.Listing) error) error {
	for dataset, listing := range j.Store.Listings(j.Selection, j.Tiers...) {
		if err := visit(dataset, listing); err != nil {
			return err
		}
	}
	return nil
}
