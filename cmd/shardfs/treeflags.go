package main

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
	"github.com/shardfs/shardfs/internal/views/batches"
)

const (
	selecting = "Selecting calculations:"
	finding   = "Finding the data:"
	fetching  = "Remote sources:"
	shaping   = "Shaping the tree:"

	minCacheSize = 1 << 20
)

// treeFlags are the flags that shape the tree, which mean the same in every command.
func treeFlags() []cli.Flag {
	return []cli.Flag{
		cacheSizeFlag(),

		&cli.StringFlag{Category: fetching, Name: "disk-cache", Value: "2GiB", Usage: "keep at most `SIZE` of downloaded data in $SHARDFS_CACHE_DIR; 0 turns that off"},
		&cli.DurationFlag{Category: fetching, Name: "stall-timeout", Value: fetch.DefaultTimeout, Usage: "fail a read once a server has sent nothing for `TIME`"},

		&cli.StringFlag{Category: finding, Name: "kind", Usage: "treat every source as this `KIND`, rather than detect it: " + strings.Join(catalog.Kinds(), ", ")},
		&cli.BoolFlag{Category: finding, Name: "partial", Usage: "serve shards of which only some arrays were downloaded"},
		&cli.BoolFlag{Category: finding, Name: "lenient", Usage: "skip what is incomplete, damaged, unsupported or unknown, with a warning, rather than fail"},
		&cli.BoolFlag{Category: finding, Name: "strict", Usage: "look through the whole tree first, so that a job with incomplete data fails at its start"},

		&cli.StringSliceFlag{Category: selecting, Name: "where", Usage: "keep the calculations for which `EXPR` is true, such as 'nbas < 600 && \"Fe\" in elements' (if repeated, all must be true)"},
		&cli.StringSliceFlag{Category: selecting, Name: "dataset", Usage: "keep the calculations of the dataset `NAME`, or the activations of NAME[/DISTRIBUTION] (repeatable, or comma-separated)"},
		&cli.StringSliceFlag{Category: selecting, Name: "ids", TakesFile: true, KeepSpace: true, Usage: "keep the calculations whose id or rel_path is a line of `FILE` (- for standard input; repeatable)"},
		&cli.StringSliceFlag{Category: selecting, Name: "exclude-ids", TakesFile: true, KeepSpace: true, Usage: "drop the calculations that `FILE` lists, written as for --ids"},
		&cli.GenericFlag{Category: selecting, Name: "sample", Value: new(count), DefaultText: "all", Usage: "keep `N` calculations, drawn at random"},
		&cli.GenericFlag{Category: selecting, Name: "sample-seed", Value: new(count), DefaultText: "--seed", Usage: "draw --sample with `SEED`, so that it stays the same when --seed changes"},
		&cli.StringFlag{Category: selecting, Name: "tier", Usage: "keep only one `TIER`: p1 (no matrices) or p2 (with matrices)"},
		&cli.StringSliceFlag{Category: selecting, Name: "only", Usage: "keep only the files that match `GLOBS`, such as 'fock_*.npy,atoms/*', or 12.npy for one layer of activations"},

		&cli.StringSliceFlag{Category: shaping, Name: "with", Usage: "add optional, computed files; `NAMES` may be: " + strings.Join(catalog.Extras(), ", ") + " (repeatable, or comma-separated)"},
		&cli.BoolFlag{Category: shaping, Name: "density", Usage: "add density_a.npy and density_b.npy to calculations, as --with density does"},
		&cli.BoolFlag{Category: shaping, Name: "float32", Usage: "round Fock, overlap and density matrices to float32, which halves their size"},
		&cli.Float64Flag{Category: shaping, Name: "target-std", Value: 1, Usage: "scale scGPT features to the standard deviation `STD`"},
		&cli.BoolFlag{Category: shaping, Name: "all-roles", Usage: "also show the cells of a Perturb-seq experiment that are held out for validation and testing"},
		&cli.GenericFlag{Category: shaping, Name: "batch-size", Value: new(count), DefaultText: "no batches", Usage: "add /batches, with `ROWS` calculations, examples, cells or rows of the arrays in each"},
		&cli.GenericFlag{Category: shaping, Name: "batch-budget", Value: new(count), DefaultText: "none", Usage: "add /batches, with as many calculations in each as keep the sum of nbas² within `N`"},
		&cli.StringSliceFlag{Category: shaping, Name: "batch-arrays", Usage: "make batches of the arrays at `PATHS`, such as X,y, rather than of all at the top of the source"},
		&cli.BoolFlag{Category: shaping, Name: "drop-remainder", Usage: "leave out a last batch that is not full"},
		&cli.GenericFlag{Category: shaping, Name: "epochs", Value: new(count), Usage: "add shuffled batches and masking seeds for `N` epochs"},
		&cli.GenericFlag{Category: shaping, Name: "seed", Value: new(count), Usage: "the `SEED` of the first shuffled epoch, and by default of --sample"},
	}
}

func cacheSizeFlag() cli.Flag {
	return &cli.StringFlag{Name: "cache-size", Value: "512MiB", Usage: "keep at most `SIZE` of decoded data in memory"}
}

func parseCacheSize(c *cli.Context) (int64, error) {
	size, err := humanize.ParseBytes(c.String("cache-size"))
	if err != nil || size < minCacheSize || size > math.MaxInt64 {
		return 0, usagef(c, "--cache-size %q is not a size of at least 1MiB, such as 512MiB or 4GiB", c.String("cache-size"))
	}
	return int64(size), nil
}

// A treeSpec has the sources and options of a command line. A server builds a new tree
// from it at each refresh.
type treeSpec struct {
	sources []catalog.Source
	options catalog.Options
	scoped  []flagScope
	cache   *cache.Cache
	remote  catalog.RemoteOptions
}

// connect sets up access to the sources. It must be called before open.
func (s *treeSpec) connect(ctx context.Context, log *slog.Logger) error {
	defer progress.Busy("connecting").Finish()
	s.remote.Log = log
	return catalog.Connect(ctx, s.sources, s.cache, s.remote)
}

// renew makes the next call of open see the current version of each remote source.
func (s *treeSpec) renew() {
	for i := range s.sources {
		s.sources[i].Files = s.sources[i].Files.Renewed()
	}
}

// places returns the paths of the sources, and of the linked folders found in them so far.
// Jobs must not write there.
func (s *treeSpec) places() (places []string) {
	for _, source := range s.sources {
		places = append(places, source.Files.Places()...)
	}
	return places
}

func (s *treeSpec) isRemote() bool { return slices.ContainsFunc(s.sources, catalog.Source.IsRemote) }

// workers returns how many files a command works on at once. Half of them wait
// for the storage at any time, and nearly all if that is remote.
func (s *treeSpec) workers() int {
	if s.isRemote() {
		return parallel.IO
	}
	return 2 * parallel.Cores
}

func (s *treeSpec) open(log *slog.Logger) (*catalog.Catalog, error) {
	defer progress.Busy("opening the sources").Finish()
	opened, err := catalog.Open(log, s.sources, &s.options)
	if err == nil {
		warnOfUnusedFlags(log, s.scoped, opened.Sources)
	}
	return opened, err
}

// parseTreeFlags resolves every path, so the result does not depend on the
// working directory.
func parseTreeFlags(c *cli.Context, sources []string) (*treeSpec, error) {
	if len(sources) == 0 {
		return nil, usagef(c, "a SOURCE is needed")
	}
	if c.IsSet("where") && (slices.Contains(sources, "==") || slices.Contains(sources, "!=")) {
		return nil, usagef(c, "put the expression in quotes, as in --where 'charge == 0'")
	}
	cacheSize, err := parseCacheSize(c)
	if err != nil {
		return nil, err
	}
	spec := &treeSpec{scoped: scopedFlags(c), cache: cache.New(cacheSize), options: catalog.Options{
		Store:   calc.Options{IndexDir: catalog.DefaultCacheDir(), Partial: c.Bool("partial")},
		Kind:    c.String("kind"),
		Lenient: c.Bool("lenient"),
		Strict:  c.Bool("strict"),
		Tier:    c.String("tier"),
		Only:    commaList(c, "only"),
		With:    commaList(c, "with"),
		Float32: c.Bool("float32"),

		TargetStd: c.Float64("target-std"),
		AllRoles:  c.Bool("all-roles"),
		Epochs:    c.Int("epochs"),
		Batches: batches.Options{
			Size: c.Int64("batch-size"), Budget: c.Int64("batch-budget"), Arrays: commaList(c, "batch-arrays"), DropRemainder: c.Bool("drop-remainder"),
			Epochs: int64(c.Int("epochs")), Seed: int64(c.Uint64("seed")),
		},
	}}
	if c.Bool("density") {
		spec.options.With = append(spec.options.With, "density")
	}
	for _, arg := range sources {
		spec.sources = append(spec.sources, catalog.ParseSource(arg))
	}
	if spec.remote, err = parseRemoteFlags(c); err != nil {
		return nil, err
	}
	// Refuse empty and zero values here, because the catalog would take them for an absent
	// flag.
	if c.IsSet("tier") && spec.options.Tier == "" {
		return nil, usagef(c, "--tier must not be empty")
	}
	for _, flag := range []string{"batch-size", "batch-budget"} {
		if c.IsSet(flag) && c.Int64(flag) == 0 {
			return nil, usagef(c, "--%s must be at least 1", flag)
		}
	}
	if spec.options.Query, err = parseQuery(c); err != nil {
		return nil, err
	}
	spec.options, err = spec.options.Checked() // before anything is mounted or written
	return spec, err
}

func parseRemoteFlags(c *cli.Context) (catalog.RemoteOptions, error) {
	size, err := humanize.ParseBytes(c.String("disk-cache"))
	opts := catalog.RemoteOptions{CacheDir: catalog.DefaultCacheDir(), DiskCacheSize: int64(size), StallTimeout: c.Duration("stall-timeout")}
	switch {
	case err != nil || size > math.MaxInt64 || size != 0 && size < minCacheSize:
		return opts, usagef(c, "--disk-cache %q is neither 0 nor a size of at least 1MiB, such as 20GiB", c.String("disk-cache"))
	case opts.StallTimeout <= 0:
		return opts, usagef(c, "--stall-timeout is a time above 0, such as 30s or 5m")
	}
	return opts, nil
}

// commaList returns the items of a repeatable flag, or nil if it is not given.
func commaList(c *cli.Context, flag string) []string {
	var items []string
	for _, value := range c.StringSlice(flag) {
		for item := range strings.SplitSeq(value, ",") {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}
