package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func catCommand() *cli.Command {
	return &cli.Command{
		Name:      "cat",
		Usage:     "print a file of the tree, without FUSE",
		ArgsUsage: "SOURCE... PATH",
		Description: `Examples:
  shardfs cat /lustre/omol p2/radicals/OH_0_2/scalars.json
  shardfs cat /lustre/omol p2/radicals/OH_0_2/fock_a.npy > fock.npy`,
		Flags:  treeFlags(),
		Action: cat,
	}
}

func cat(c *cli.Context) error {
	j, name, err := startJobAt(c, operands(c))
	if err != nil {
		return err
	}
	node, err := j.resolve(name)
	if err != nil {
		return err
	}
	file, ok := node.(views.File)
	if !ok {
		return fmt.Errorf("%s is a folder; `shardfs ls` lists it", name)
	}
	// Damage elsewhere in the source is logged, but this file is whole.
	return tree.Copy(os.Stdout, file)
}
