package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/shardfs/shardfs/internal/base/ospath"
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
		_, err = fmt.Printf("exported %d files (%s) to %s; %d were there already%s\n", totals.Files, size, opts.To, totals.Kept, removed)
	}
	return j.outcome(cmp.Or(err, incomplete))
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
