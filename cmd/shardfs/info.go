package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/job/progress"
	"github.com/shardfs/shardfs/internal/job/report"
)

func infoCommand() *cli.Command {
	return &cli.Command{
		Name:      "info",
		Usage:     "summarise sources",
		ArgsUsage: "SOURCE...",
		Description: `Examples:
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
	var bars progress.Tasks
	parts, err := j.Summarise(bars.Show)
	bars.Finish()
	if err != nil {
		return err
	}
	sources := make([]report.Source, len(j.Sources))
	for i, s := range j.Sources {
		sources[i] = report.Source{Name: s.Name, Path: s.Path, Kind: s.Kind, Parts: parts[i]}
	}
	if c.Bool("json") {
		return j.outcome(report.WriteJSON(os.Stdout, sources))
	}
	return j.outcome(report.WriteText(os.Stdout, sources))
}
