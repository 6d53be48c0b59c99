package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/daemon"
)

func refreshCommand() *cli.Command {
	return &cli.Command{
		Name:      "refresh",
		Usage:     "make a running mount show the changes to its sources",
		ArgsUsage: "MOUNTPOINT",
		Description: `Returns once the mount shows the sources as they are now. An open file never
mixes old and new bytes. Sending SIGHUP to the mount's server does the same.

Example:
  shardfs refresh /tmp/omol`,
		Action: func(c *cli.Context) error {
			point, err := mountpointOf(c)
			if err != nil {
				return err
			}
			problems, err := daemon.Refresh(point)
			for _, p := range problems {
				fmt.Fprintf(os.Stderr, "shardfs: %s: %s\n", p.Level, p.Message)
			}
			return err
		},
	}
}
