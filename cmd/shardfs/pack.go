package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/job/pack"
)

// packFilters are the flags that choose among calculations and may be repeated.
var packFilters = []string{"where", "dataset", "ids", "exclude-ids"}

func packCommand() *cli.Command {
	// A store holds whole calculations, so the flags that choose, add or round files do not apply.
	taken := slices.Concat(packFilters, []string{"sample", "sample-seed", "seed", "tier", "lenient", "strict", "cache-size", "disk-cache", "stall-timeout"})
	return &cli.Command{
		Name:      "pack",
		Usage:     "write chosen calculations as a new store, with checksums",
		ArgsUsage: "--to DEST SOURCE...",
		Description: `A SOURCE is any source of calculations, such as a store or an export. The highest
tier is packed unless --tier names one. The calculations are compressed into shards,
each of which appears whole or not at all. If pack is interrupted, run the same
command again to resume it.

Examples:
  shardfs pack --where 'nbas < 600 && hash(formula) < 0.8' --to train /lustre/omol
  shardfs pack --dataset radicals --part slurm --to radicals /lustre/omol
  shardfs pack --dry-run exported`,
		Flags: append(slices.DeleteFunc(treeFlags(), func(f cli.Flag) bool { return !slices.Contains(taken, f.Names()[0]) }),
			&cli.StringFlag{Name: "to", TakesFile: true, Usage: "write the store into the folder `DEST`"},
			&cli.StringFlag{Name: "shard-size", Value: humanize.IBytes(pack.DefaultShardSize), Usage: "put at most `SIZE` into a shard, measured before compression"},
			&cli.BoolFlag{Name: "round-fock", Usage: "round Fock matrices to whole micro-Hartree, which packs them much smaller"},
			&cli.BoolFlag{Name: "dry-run", Usage: "print the shards, bytes and inodes needed, and write nothing"},
			partFlag()),
		Action: packSources,
	}
}

func packSources(c *cli.Context) error {
	opts, err := parsePackFlags(c)
	if err != nil {
		return err
	}
	spec, err := parseTreeFlags(c, operands(c))
	if err != nil {
		return err
	}
	for _, s := range spec.sources {
		opts.Provenance.Sources = append(opts.Provenance.Sources, s.Path)
	}
	if q := spec.options.Query; q.IDs != nil || q.ExcludeIDs != nil {
		opts.Provenance.IDLists = q.DigestOfLists()
	}
	opts.Remote, spec.options.CheckWhole = spec.isRemote(), !opts.DryRun
	opened, datasets, err := openPackInput(c, spec)
	if err != nil {
		return err
	}
	opts.Tier, opts.Log, opts.Sources = opened.Tiers[0], opened.Log, spec.places()
	limitHeap(spec.cache)
	totals, err := pack.Run(datasets, opts)
	if err != nil {
		return err
	}
	what := fmt.Sprint(english.Plural(int(totals.Calculations), "calculation", ""), " into ", english.Plural(int(totals.Shards), "shard", ""))
	switch {
	case opts.DryRun:
		_, err = fmt.Printf("would pack %s: %d bytes (%s) before compression, and at most %d inodes\n",
			what, totals.RawBytes, humanize.IBytes(uint64(totals.RawBytes)), totals.MaxInodes)
	case totals.Failed > 0:
		return fmt.Errorf("%s lacks %d of %d shards or cannot vouch for them, for the causes above. Mend those and run the same command again, or pack into a new folder with --exclude-ids",
			opts.To, totals.Failed, totals.Shards)
	default:
		_, err = fmt.Printf("packed %s in %s (%s written); %d were there already\n", what, opts.To, humanize.IBytes(uint64(totals.Written)), totals.Kept)
	}
	if totals.WhyFormat2 != nil && err == nil {
		_, err = fmt.Printf("the store is in pack format 2, which needs this release of shardfs or a later one: %v\n", totals.WhyFormat2)
	}
	return cmp.Or(err, opened.Log.Err())
}

// openPackInput returns the chosen calculations of one tier.
func openPackInput(c *cli.Context, spec *treeSpec) (opened *catalog.Catalog, datasets []pack.Dataset, err error) {
	log := stderrLog()
	if err := spec.connect(c.Context, log); err != nil {
		return nil, nil, err
	}
	spec.options.OneTier = true
	if opened, err = spec.open(log); err != nil {
		return nil, nil, err
	}
	if i := slices.IndexFunc(opened.Sources, func(s catalog.Source) bool { return s.Kind != "calculations" }); i >= 0 {
		return nil, nil, fmt.Errorf("%s holds %s, not calculations", opened.Sources[i].Path, opened.Sources[i].Kind)
	}
	err = opened.Store.EachListing(opened.Selection, opened.Tiers, func(d *calc.Dataset, listing *calc.Listing) error {
		datasets = append(datasets, pack.Dataset{Path: d.Path, Listing: listing})
		return nil
	})
	return opened, datasets, err
}

// limitHeap makes the runtime give memory back promptly. Planning fills the cache
// with metadata, which is on the Go heap. Writing then replaces that with decoded
// blocks, which are outside it, and without a limit the process would keep both.
func limitHeap(c *cache.Cache) {
	const least, forWriting = 416 << 20, 96 << 20
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	// The cache counts each byte on the heap twice, so at most half of its use is heap. The
	// rest of the heap is the datasets' indexes.
	indexes := max(int64(memory.HeapAlloc)-c.Stats().Used/2, 0)
	debug.SetMemoryLimit(max(indexes+c.Capacity()/2+forWriting, least))
}

func parsePackFlags(c *cli.Context) (opts pack.Options, err error) {
	opts.DryRun, opts.Provenance.Version, opts.Provenance.Selection = c.Bool("dry-run"), version, []string{}
	for _, flag := range packFilters {
		for _, value := range c.StringSlice(flag) {
			opts.Provenance.Selection = append(opts.Provenance.Selection, "--"+flag, value)
		}
	}
	if c.IsSet("sample") {
		opts.Provenance.Selection = append(opts.Provenance.Selection, "--sample", c.String("sample"), "--seed", fmt.Sprint(sampleSeed(c)))
	}
	opts.RoundFock = c.Bool("round-fock")
	if opts.RoundFock {
		opts.Provenance.Selection = append(opts.Provenance.Selection, "--round-fock")
	}
	size, err := humanize.ParseBytes(c.String("shard-size"))
	if err != nil || size < pack.MinShardSize || size > pack.MaxShardSize {
		return opts, usagef(c, "--shard-size %q is not a size from 1KiB to 64GiB", c.String("shard-size"))
	}
	opts.ShardSize = int64(size)
	switch to := c.String("to"); {
	case to == "" && !opts.DryRun:
		return opts, usagef(c, "--to DEST is needed")
	case to == "-" || strings.Contains(to, "://"):
		return opts, usagef(c, "--to is a local folder; pack first, and then copy the store")
	case to != "":
		if opts.To, err = ospath.Abs(to); err != nil {
			return opts, err
		}
	}
	opts.Part, err = parsePart(c)
	return opts, err
}
