package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/job/report"
)

func infoCommand() *cli.Command {
	return &cli.Command{
		Name:      "info",
		Usage:     "say what sources are and what they hold",
		ArgsUsage: "SOURCE...",
		Description: `For calculations it shows the format, and for each dataset the counts, sizes, basis,
method, splits, files and columns. For arrays it shows shapes and types. "packed" is
the size in the source, and "unpacked" the size as .npy files.

Examples:
  shardfs info /lustre/omol
  shardfs info --json --where 'nbas < 600' /lustre/omol`,
		Flags:  append(treeFlags(), &cli.BoolFlag{Name: "json", Usage: "print JSON"}),
		Action: info,
	}
}

func info(c *cli.Context) error {
	j, err := startJob(c, operands(c), nil)
	if err != nil {
		return err
	}
	bar := progress.Busy("describing")
	parts, err := j.Summarise()
	bar.Finish()
	if err != nil {
		return err
	}
	sources := make([]report.Source, len(j.Sources))
	for i, s := range j.Sources {
		sources[i] = report.Source{Name: s.Name, Path: s.Path, Kind: s.Kind, Arguments: append(openingFlags(c), s.Argument()), Facts: s.Facts, Parts: parts[i]}
	}
	if c.Bool("json") {
		return j.outcome(report.WriteJSON(os.Stdout, sources))
	}
	return j.outcome(report.WriteText(os.Stdout, sources))
}

// openingFlags returns the flags of this call without which another command might not
// open the same sources.
func openingFlags(c *cli.Context) (flags []string) {
	if kind := c.String("kind"); kind != "" {
		flags = append(flags, "--kind", kind)
	}
	for _, name := range []string{"partial", "lenient"} {
		if c.Bool(name) {
			flags = append(flags, "--"+name)
		}
	}
	return flags
}
