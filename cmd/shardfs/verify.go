package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/verify"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "read everything and report what is damaged",
		ArgsUsage: "SOURCE... | DEST...",
		Description: `The exit status is 1 if anything is damaged or incomplete, or if there is nothing to
check. A store that pack wrote, and a folder that export --checksums wrote, are checked
against their checksums. In other stores a flipped bit can decode without error;
--physics finds such damage in Fock matrices and orbitals.

Examples:
  shardfs verify /lustre/omol
  shardfs verify --physics --part slurm /lustre/omol`,
		Flags: append(treeFlags(),
			&cli.BoolFlag{Name: "physics", Usage: "also check that C_occᵀ F C_occ gives the orbital energies, that the orbitals are orthonormal, and that a Fock matrix without them is in its stated order of basis functions"},
			&cli.Float64Flag{Name: "tolerance", Usage: "allow --physics an error of `EH` Hartree", DefaultText: "from the stored precision"},
			partFlag()),
		Action: verifyAll,
	}
}

// A verification adds up the findings on all arguments.
type verification struct {
	verify.Totals
	leftOut []error
}

func (v *verification) add(totals verify.Totals, leftOut []error) {
	v.Files, v.Bytes, v.Damaged = v.Files+totals.Files, v.Bytes+totals.Bytes, v.Damaged+totals.Damaged
	v.leftOut = append(v.leftOut, leftOut...)
	for _, cause := range leftOut {
		fmt.Println("left out:", cause)
	}
}

func verifyAll(c *cli.Context) error {
	tolerance := c.Float64("tolerance")
	if c.IsSet("tolerance") && (!c.Bool("physics") || tolerance <= 0 || math.IsNaN(tolerance)) {
		return usagef(c, "--tolerance goes with --physics, and is above 0")
	}
	part, err := parsePart(c)
	if err != nil {
		return err
	}
	var v verification
	var sources []string
	for _, arg := range operands(c) {
		root := catalog.Local(c.Context, catalog.ParseSource(arg).Path, cache.New(minCacheSize)).Files.Root()
		// An argument that is not a folder, or cannot be listed, is opened as a source
		// below.
		entries, _ := root.List()
		marks, err := record.MarksOf(root, entries)
		if err != nil {
			return err
		}
		if marks.Lists == nil && marks.HasRecord && !c.Bool("physics") {
			_, err := record.Check(root, func(string) bool { return true })
			return cmp.Or(err, errNoChecksums(arg))
		}
		if marks.Lists == nil || c.Bool("physics") {
			sources = append(sources, arg)
		}
		if marks.Lists == nil {
			continue
		}
		totals, leftOut, err := verify.Export(root, marks.Lists, part, progress.Above(os.Stdout))
		if err != nil {
			return err
		}
		v.add(totals, leftOut)
	}
	if sources != nil || len(operands(c)) == 0 {
		if err := v.readSources(c, sources); err != nil {
			return err
		}
	} else if flags := slices.DeleteFunc(c.LocalFlagNames(), func(name string) bool { return name == "part" }); len(flags) > 0 {
		stderrLog().Warn("flags apply to no source: an export is checked against all of its lists", "flags", "--"+strings.Join(flags, ",--"))
	}
	_, err = fmt.Printf("read %d files (%s): %d damaged, %d left out\n", v.Files, humanize.IBytes(uint64(v.Bytes)), v.Damaged, len(v.leftOut))
	if err == nil && (v.Damaged > 0 || len(v.leftOut) > 0) {
		return exitCode(1)
	}
	return err
}

// errNoChecksums is the error for an export without checksum lists. Reading its files
// would prove nothing, since a changed file reads as well as the original.
func errNoChecksums(arg string) error {
	return fmt.Errorf("nothing to check in %s: an export can be checked only if it was made with --checksums", arg)
}

func (v *verification) readSources(c *cli.Context, sources []string) error {
	// Open the sources leniently, so that one fault does not keep the rest from being
	// checked. Each omission still fails the verification.
	j, p, err := startPart(c, sources, true)
	if err != nil {
		return err
	}
	if j.BareExports != nil && !c.Bool("physics") {
		return errNoChecksums(j.BareExports[0])
	}
	for _, s := range j.Sources {
		if s.Kind == "activations" && hasExportedLayers(s.Path) {
			return fmt.Errorf("%s is an export, and its layers can be checked only if it was made with --checksums", s.Path)
		}
	}
	damagedFiles, err := verify.Packed(j.Store, j.Selection, j.Tiers, p.Part, progress.Above(os.Stdout))
	if err != nil {
		return err
	}
	var physics *verify.Physics
	if c.Bool("physics") {
		physics = &verify.Physics{Tolerance: c.Float64("tolerance")}
	}
	totals, err := verify.Run(p, physics, progress.Above(os.Stdout))
	if err != nil {
		return err
	}
	totals.Damaged += damagedFiles
	// Incomplete shards count as failures too, since one that has lost its last file looks
	// just like one that is being written. --lenient excuses only a request that does not
	// fit the sources, such as an unknown id.
	v.add(totals, slices.DeleteFunc(j.Log.Causes(), func(cause error) bool { return c.Bool("lenient") && errors.Is(cause, omission.ErrUnmet) }))
	if physics != nil {
		fmt.Printf("physics: %d checked against their orbitals, %d for their order alone, %d unchecked\n",
			physics.ByOrbitals.Load(), physics.ByOrder.Load(), physics.Unchecked.Load())
	}
	if v.Damaged > 0 || len(v.leftOut) > 0 {
		return nil // the verification fails anyway, and with the better reason
	}
	if err := j.requireFiles(totals.Files > 0); err != nil {
		return err
	}
	// One part of many may get no calculation with matrices, and then passes.
	if physics != nil && physics.ByOrbitals.Load()+physics.ByOrder.Load() == 0 && (p.Part.Count == 1 || !j.hasMatrices() || physics.HadMatrices.Load()) {
		return errors.New("--physics could check no calculation: it needs orbitals, an overlap, or the Fock matrix of several atoms")
	}
	return nil
}

func (j *job) hasMatrices() bool { return slices.Contains(j.Tiers, calc.Tiers[1]) }

// hasExportedLayers reports whether dir is an export of activations rather than a cache.
// Such an export also holds the files of a cache, so it opens as one, but reading it that
// way would check none of its layer files.
func hasExportedLayers(dir string) (found bool) {
	_ = plan.WalkExport(dir, func(at string, entry fs.DirEntry) error { // verify reports what cannot be read
		found = found || strings.HasPrefix(at, "acts/") && entry.Name() == "0.npy"
		return nil
	})
	return found
}

// requireFiles fails if the whole job, over all its parts, has no file to check, or if one
// of its sources has none. hasRead says whether this part has read any.
func (j *job) requireFiles(hasRead bool) error {
	if hasRead && len(j.Sources) == 1 {
		return nil
	}
	hasShards := make(map[*source.Source]bool)
	for dataset, err := range j.Store.Datasets(j.Store.TierNames()...) {
		if err != nil {
			return err
		}
		if dataset.ShardCount() > 0 {
			hasShards[dataset.Source()] = true
		}
	}
	for _, s := range j.Sources {
		if s.Kind == "calculations" && !hasShards[s.Files] {
			return fmt.Errorf("nothing to check in %s: it has no shard. An export can be checked only if it was made with --checksums", s.Path)
		}
	}
	// Stop at the first file or error. Either shows that some other part has work to do.
	errEnough := errors.New("enough")
	if hasRead || tree.Walk("", j.Root, func(_ string, node views.Node, err error) error {
		if _, isFile := node.(views.File); isFile {
			return errEnough
		}
		return err
	}) != nil {
		return nil
	}
	if j.spec.options.Selects() {
		return errors.New("nothing to check: the selection leaves no file")
	}
	return errors.New("nothing to check: the sources hold no file")
}
