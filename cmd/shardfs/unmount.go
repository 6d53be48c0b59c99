package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/daemon/mount"
)

func unmountCommand() *cli.Command {
	return &cli.Command{
		Name:      "unmount",
		Aliases:   []string{"umount"},
		Usage:     "remove a mount, even one whose server has died",
		ArgsUsage: "MOUNTPOINT",
		Description: `Returns once the mount is gone. Its server then ends by itself.

Example:
  shardfs unmount /tmp/omol`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "lazy", Aliases: []string{"z"}, Usage: "unmount even if in use; open files are served until they are closed"},
		},
		Action: runUnmount,
	}
}

func runUnmount(c *cli.Context) error {
	point, err := mountpointOf(c)
	if err != nil {
		return err
	}
	m, err := mount.At(point)
	if err != nil {
		return err
	}
	if c.Bool("lazy") {
		return m.Detach()
	}
	err = m.Unmount()
	if !errors.Is(err, mount.ErrBusy) {
		return err
	}
	if m.Dead() { // its open files can no longer be read anyway
		return m.Detach()
	}
	return fmt.Errorf("%w; close its files and leave its directories (`fuser -vm` shows who has not), or add --lazy", err)
}
