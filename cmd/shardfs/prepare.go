package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/views/cells"
)

func prepareCommand() *cli.Command {
	return &cli.Command{
		Name:      "prepare",
		Usage:     "write the manifest of a Perturb-seq experiment",
		ArgsUsage: "EXPERIMENT",
		Description: `Writes EXPERIMENT/manifests/replogle_v1.json from configs/replogle.yaml and the
files in data/raw. An experiment needs this manifest before it can be mounted. It
holds the split of the targets, the number of cells in each role, and the genes that
vary most among the cells that are not held out. Every raw count is checked.

Example:
  shardfs prepare replogle && shardfs mount replogle /tmp/mnt`,
		Flags: []cli.Flag{
			cacheSizeFlag(),
			&cli.BoolFlag{Name: "force", Usage: "replace an existing manifest"},
			&cli.BoolFlag{Name: "all-roles", Usage: "let error messages name cells that are held out for validation or testing"},
		},
		Action: prepare,
	}
}

func prepare(c *cli.Context) error {
	args := operands(c)
	if len(args) != 1 {
		return usagef(c, "one EXPERIMENT is needed")
	}
	if catalog.IsURL(args[0]) {
		return usagef(c, "prepare writes into the EXPERIMENT, so that must be a local folder")
	}
	cacheSize, err := parseCacheSize(c)
	if err != nil {
		return err
	}
	path, err := ospath.Abs(args[0])
	if err != nil {
		return err
	}
	experiment := catalog.Local(c.Context, path, cache.New(cacheSize))
	bar := progress.Busy("reading the raw files")
	opts := cells.PrepareOptions{Force: c.Bool("force"), AllRoles: c.Bool("all-roles")}
	done, err := cells.Prepare(experiment.Files.Root(), opts)
	bar.Finish()
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s: %d targets, and %d genes fitted on %d admitted cells\n", done.Path, done.Targets, done.Genes, done.FitCells)
	return err
}
