package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/daemon"
	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/launch"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "mount only while one command runs, without root",
		ArgsUsage: "SOURCE... MOUNTPOINT -- COMMAND...",
		Description: `Only COMMAND and its children see the mount, which ends with COMMAND. Where user
namespaces are off, the mount is made with fusermount3 instead. The exit status
is COMMAND's: 128+n after signal n, 127 if it is not found, 126 if it cannot run.

With --shared, the ranks of a job that run on one node use one server and one
ordinary mount, which end with the last of them. They must all give the same
sources and flags.

Examples:
  shardfs run /lustre/omol /tmp/omol -- python train.py --data /tmp/omol/p2
  shardfs run /lustre/omol /tmp/omol -- bash
  mpirun shardfs run --shared /lustre/omol /tmp/omol -- ./train /tmp/omol/p2`,
		Flags: serveFlags(
			&cli.BoolFlag{Name: "no-namespace", Usage: "make an ordinary mount, for a COMMAND that needs setuid programs or srun"},
			&cli.BoolFlag{Name: "shared", Usage: "share one server with the other ranks on this node, and make no namespace; for MPI"},
		),
		Action: runJob,
	}
}

// runJob runs in the user's process and again in each of its children, whose roles
// package launch describes.
func runJob(c *cli.Context) error {
	role, launcher := child.Self()
	if role == launch.Monitor {
		return launch.RunMonitor(launcher)
	}
	args := c.Args().Slice()
	dashes := slices.Index(args, "--")
	if dashes < 0 || dashes == len(args)-1 {
		return usagef(c, "a COMMAND is needed after --")
	}
	t, err := parseTarget(c, args[:dashes])
	if err != nil {
		return err
	}
	if t.fd != 0 {
		return usagef(c, "run makes its own mount; %s is for `shardfs mount`", t.point)
	}
	switch role {
	case launch.PrivateServer:
		if t.fd, err = launcher.ReceiveFD(); err != nil {
			return err
		}
		fallthrough
	case launch.Server:
		return serve(c, t, daemon.Job(launcher))
	case launch.PrivateStarter:
		if !launch.MountPrivately(launcher, t.point, t.options) {
			return exitCode(1)
		}
		fallthrough
	case launch.Starter:
		return exitWith(launch.Exec(launcher, t.point, args[dashes+1:]))
	}
	if !c.Bool("shared") {
		return exitWith(launch.Run(t.point, !c.Bool("no-namespace")))
	}
	settings, err := sharedSettings(c, t)
	if err != nil {
		return err
	}
	if role != launch.SharedServer {
		return exitWith(launch.RunShared(t.point, settings))
	}
	listener, err := launcher.ReceiveFD()
	if err != nil {
		return err
	}
	return serve(c, t, daemon.Shared(launcher, listener, settings))
}

// exitWith ends with the command's status, and prints err if there is one. If the
// command succeeded, err decides the status.
func exitWith(status int, err error) error {
	if status == 0 {
		return err
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "shardfs:", err)
	}
	return exitCode(status)
}
