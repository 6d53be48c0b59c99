package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/job/report"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func selectCommand() *cli.Command {
	return &cli.Command{
		Name:      "select",
		Usage:     "print the calculations that match, as paths or as a table",
		ArgsUsage: "SOURCE...",
		Description: `--where and --columns may use every column that info lists: the keys of a
calculation's scalars.json, plus elements and formula. The calculations come from the
highest tier, unless --tier names another.

Examples:
  shardfs select --where 'nbas < 600 && !is_uhf && "Fe" in elements' /lustre/omol |
    rsync -ar --files-from=- /tmp/omol subset/
  shardfs select --sample 1000 --columns calc_id,formula,gap_a /lustre/omol > gaps.csv`,
		Flags: append(treeFlags(),
			&cli.StringSliceFlag{Name: "columns", Usage: "print a table with the comma-separated columns `NAMES`; the column path has the place in the tree"},
			&cli.StringFlag{Name: "format", Usage: "print a table as `FORMAT`: csv, jsonl or parquet", DefaultText: "csv"}),
		Action: selectCalculations,
	}
}

func selectCalculations(c *cli.Context) error {
	format := cmp.Or(c.String("format"), "csv")
	if !report.IsFormat(format) {
		return usagef(c, "--format is csv, jsonl or parquet, not %q", format)
	}
	if format == "parquet" && term.IsTerminal(int(os.Stdout.Fd())) {
		return usagef(c, "Parquet is binary; redirect it to a file")
	}
	j, err := startJob(c, operands(c), func(opts *catalog.Options) { opts.OneTier = true })
	if err != nil {
		return err
	}
	if !c.IsSet("columns") && !c.IsSet("format") {
		return j.outcome(printPaths(j))
	}
	columns, err := tableColumns(j, commaList(c, "columns"))
	if err != nil {
		return err
	}
	var rows int64
	err = j.eachListing(func(_ *calc.Dataset, listing *calc.Listing) (err error) {
		rows += int64(listing.Len())
		columns, err = report.Fit(columns, listing)
		return err
	})
	if err != nil {
		return err
	}
	table := report.NewTable(os.Stdout, format, columns, j.Log)
	// Rows that go to a terminal, or through a pipe to a pager, would mix with a bar.
	if out, err := os.Stdout.Stat(); err == nil && out.Mode().IsRegular() {
		table.Progress = progress.New("writing", "rows", rows)
		defer table.Progress.Finish()
	}
	if err := j.eachListing(table.Add); err != nil {
		return err
	}
	return j.outcome(table.Close())
}

// printPaths prints each calculation's folder, or under --only its files.
func printPaths(j *job) error {
	out := bufio.NewWriter(os.Stdout)
	printFile := func(at string, node views.Node, err error) error {
		if err != nil {
			return j.Log.LeaveOut("this file", fmt.Errorf("%s: %w", at, err))
		}
		if _, ok := node.(views.File); ok {
			_, err = fmt.Fprintln(out, at)
		}
		return err
	}
	err := j.eachListing(func(dataset *calc.Dataset, listing *calc.Listing) (err error) {
		for i := 0; i < listing.Len() && err == nil; i++ {
			at := path.Join(dataset.TreePath(), listing.Name(i))
			if j.spec.options.Only == nil {
				_, err = fmt.Fprintln(out, at)
			} else if node, unreadable := tree.Resolve(j.Root, at); unreadable != nil {
				err = unreadable
			} else {
				err = tree.Walk(at, node, printFile)
			}
		}
		return err
	})
	return cmp.Or(err, out.Flush())
}

// tableColumns returns the named columns, or all columns if names is nil.
func tableColumns(j *job, names []string) ([]*calc.Column, error) {
	schema := query.NewSchema(j.Store, j.Tiers)
	if names == nil {
		all, err := schema.Columns()
		return append([]*calc.Column{report.Path}, all...), err
	}
	var columns []*calc.Column
	for i, name := range names {
		column, err := report.Path, error(nil)
		if name == report.SavedPath {
			column, err = schema.Column(report.Path.Name)
		} else if name != report.Path.Name {
			column, err = schema.Column(name)
		}
		if err != nil {
			return nil, err
		}
		if slices.Index(names, name) == i {
			columns = append(columns, column)
		}
	}
	return columns, nil
}
