package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/job/export"
	"github.com/shardfs/shardfs/internal/source"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "write the tree, or chosen calculations, to disk without FUSE",
		ArgsUsage: "--to DEST SOURCE...",
		Description: `Writes the whole tree. With a selection or --only, it writes just the chosen
calculations of one tier, and the chosen files. Each file appears whole or not at
all. If an export is interrupted, run the same command again to resume it. A file
that you have written or edited is never replaced.

Exports into one folder add up: another selection joins what is there, so give a
training set and a test set a folder each. Repeating the same command updates its
files. If it wrote something that it no longer selects, it names that and fails.

Examples:
  shardfs export --where 'nbas < 600' --only 'fock_*.npy,scalars.json' --to subset /lustre/omol
  shardfs export --dataset radicals --format npz --dry-run --to subset /lustre/omol
  shardfs export --sample 100 --format tar --to - /lustre/omol | ssh laptop tar x`,
		Flags: append(treeFlags(),
			&cli.StringFlag{Name: "to", TakesFile: true, Usage: "write into the folder `DEST`; for tar it is a file (compressed if it ends in .zst or .gz), or - for standard output"},
			&cli.StringFlag{Name: "format", Value: string(export.Files), Usage: "write `FORMAT`: files, npz (a file for each calculation) or tar"},
			&cli.BoolFlag{Name: "dry-run", Usage: "print how many bytes, files and folders the export needs, and write nothing"},
			&cli.BoolFlag{Name: "checksums", Usage: "also write SHA256SUMS, so that verify or sha256sum -c can check the export later"},
			partFlag()),
		Action: exportTree,
	}
}

func exportTree(c *cli.Context) error {
	opts, err := parseExportFlags(c)
	if err != nil {
		return err
	}
	j, p, err := startPart(c, operands(c), false)
	if err != nil {
		return err
	}
	opts.Log, opts.Version = j.Log, version
	if j.spec.isRemote() {
		opts.Ahead = j.spec.cache.Ahead
	}
	opts.Shape, opts.Sources = source.Shape(j.spec.options), j.spec.places()
	opts.Command = commandDigest(c, j.spec, opts.Format)
	opts.Protected = slices.Concat(c.StringSlice("ids"), c.StringSlice("exclude-ids"))
	if i := slices.Index(opts.Protected, "-"); i >= 0 {
		opts.Protected[i] = os.Stdin.Name()
	}
	totals, err := export.Run(p, opts)
	var incomplete error
	if errors.Is(err, export.ErrIncomplete) {
		incomplete, err = err, nil
	}
	size := humanize.IBytes(uint64(totals.Bytes))
	switch {
	case err != nil:
	case opts.DryRun:
		_, err = fmt.Printf("needs %d bytes (%s) and %d inodes (%d files, %d folders)\n",
			totals.Bytes, size, totals.Files+totals.Folders, totals.Files, totals.Folders)
	case opts.Stream == nil:
		removed := ""
		if totals.Removed > 0 {
			removed = fmt.Sprintf(", and %d outdated ones were removed", totals.Removed)
		}
		_, err = fmt.Printf("exported %d files (%s) to %s; %d were there already%s%s\n", totals.Files, size, opts.To, totals.Kept, removed, unselectedNote(totals.Unselected))
	}
	return j.outcome(cmp.Or(err, incomplete))
}

// unselectedNote returns the end of the closing line, for a folder that holds more than the
// selection.
func unselectedNote(u export.Unselected) string {
	if u.Count == 0 {
		return ""
	}
	what := fmt.Sprintf("%d calculations", u.Count)
	if u.Count == 1 {
		what = "1 calculation"
	}
	if u.IsPartial {
		what = "at least " + what
	}
	return ". The folder also holds " + what + " of earlier exports that this one did not select"
}

// commandDigest identifies an export by what the user asked for, whatever the sources hold
// now. Flags that choose no files, such as --part and --checksums, do not count.
func commandDigest(c *cli.Context, spec *treeSpec, format export.Format) source.Digest {
	var sources []string
	for _, s := range spec.sources {
		sources = append(sources, s.Argument())
	}
	slices.Sort(sources)
	q := spec.options.Query
	kept, dropped := listsIdentity(c.StringSlice("ids"), q.IDs), listsIdentity(c.StringSlice("exclude-ids"), q.ExcludeIDs)
	q.IDs, q.ExcludeIDs = nil, nil
	return source.Shape(sources, spec.options, format, q, kept, dropped).Portable()
}

// listsIdentity returns the absolute paths of lists of ids, so that a command stays the same
// when a list is edited. If one is a pipe or the like, it returns the lists themselves.
func listsIdentity(paths []string, lists []*query.IDList) any {
	var files []string
	for _, path := range paths {
		info, statErr := os.Stat(path)
		file, err := ospath.Abs(path)
		if path == "-" || cmp.Or(statErr, err) != nil || !info.Mode().IsRegular() || file == os.Stdin.Name() || strings.HasPrefix(file, "/dev/fd/") {
			return lists
		}
		files = append(files, file)
	}
	return files
}

func parseExportFlags(c *cli.Context) (export.Options, error) {
	opts := export.Options{
		To: c.String("to"), Format: export.Format(c.String("format")),
		DryRun: c.Bool("dry-run"), Checksums: c.Bool("checksums"), Partial: c.Bool("partial"),
	}
	switch {
	case !slices.Contains([]export.Format{export.Files, export.NPZ, export.Tar}, opts.Format):
		return opts, usagef(c, "--format is files, npz or tar, not %q", opts.Format)
	case opts.To == "" && !opts.DryRun:
		return opts, usagef(c, "--to DEST is needed")
	case catalog.IsURL(opts.To):
		return opts, usagef(c, "--to is a local path; export first, and then copy the files")
	case opts.To == "-" && opts.Format != export.Tar:
		return opts, usagef(c, "only --format tar can go to standard output")
	case opts.To == "-" && !opts.DryRun && term.IsTerminal(int(os.Stdout.Fd())):
		return opts, usagef(c, "a tar archive is binary; pipe it or redirect it to a file")
	case opts.To == "-":
		opts.Stream = os.Stdout
	}
	var err error
	if opts.To, err = ospath.ResolveParents(opts.To); err != nil {
		return opts, err
	}
	if err := export.CheckName(opts.To, opts.Format); err != nil {
		return opts, usagef(c, "%v", err)
	}
	return opts, nil
}
