package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/daemon"
	"github.com/shardfs/shardfs/internal/daemon/child"
)

func mountCommand() *cli.Command {
	return &cli.Command{
		Name:      "mount",
		Usage:     "show sources as files in a folder, until it is unmounted",
		ArgsUsage: "SOURCE... MOUNTPOINT",
		Description: `MOUNTPOINT is a folder that exists, usually an empty one. A server starts in the
background, and the command returns once the files can be read. In a batch job, use
run instead. The MOUNTPOINT /dev/fd/N is for a mount that a container runtime has made.

Examples:
  shardfs mount /lustre/omol /tmp/omol
  shardfs mount /lustre/omol /lustre/acts train=data.zarr /tmp/data --cache-size 2GiB`,
		Flags: serveFlags(
			&cli.BoolFlag{Name: "foreground", Aliases: []string{"f"}, Usage: "stay in the foreground, and log to stderr"},
			&cli.BoolFlag{Name: "allow-other", Usage: "let every user read the mount, whatever the sources' permissions"},
			&cli.BoolFlag{Name: helperFlag, Hidden: true},
			ownerFlag(),
			// The Python package passes this, since it cannot remove the mountpoint that it
			// made if it is killed.
			&cli.BoolFlag{Name: "remove-mountpoint", Hidden: true},
		),
		Action: runMount,
	}
}

const daemonRole child.Role = "daemon"

func runMount(c *cli.Context) error {
	role, launcher := child.Self()
	t, err := parseTarget(c, operands(c))
	switch {
	case err != nil:
		return err
	case role == daemonRole:
		return serve(c, t, daemon.Background(launcher))
	case c.Bool(helperFlag) && isAlreadyMountedURL(t):
		return nil
	case c.IsSet("owner-fd"):
		if c.Bool("remove-mountpoint") {
			defer func() { _ = os.Remove(t.point) }()
		}
		return serve(c, t, ownedMode(c))
	case c.Bool("foreground"):
		return serve(c, t, daemon.Foreground())
	}
	server, err := child.Start(daemonRole, os.Args, nil)
	if err != nil {
		return err
	}
	if _, ready := server.Receive(); ready {
		return nil
	}
	status := server.Wait()
	if status > 128 {
		return fmt.Errorf("the daemon was killed by signal %d before it was ready", status-128)
	}
	return exitCode(status) // the daemon has printed the cause
}
