package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/daemon"
	"github.com/shardfs/shardfs/internal/daemon/child"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:      "serve",
		Usage:     "serve sources over HTTP on a Unix socket, without FUSE",
		ArgsUsage: "--socket PATH SOURCE...",
		Description: `Only you can use the socket. It appears once the files can be read, and is removed
at SIGINT or SIGTERM. SIGHUP makes the server show changes to its sources. A request
for a path that ends in / returns the names in that folder as a JSON list.

Examples:
  shardfs serve --socket /tmp/omol.sock /lustre/omol &
  curl --unix-socket /tmp/omol.sock localhost/p2/`,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "socket", Usage: "listen at `PATH`, which should be on a local disk", TakesFile: true},
			ownerFlag(),
		}, daemonFlags()),
		Action: runServe,
	}
}

func runServe(c *cli.Context) error {
	if c.String("socket") == "" {
		return usagef(c, "--socket PATH is needed")
	}
	mode := daemon.Foreground()
	if c.IsSet("owner-fd") {
		mode = ownedMode(c)
	}
	return runDaemon(c, operands(c), daemon.Config{Socket: c.String("socket")}, mode)
}

// ownerFlag is the hidden flag with which the Python package starts a server. Its value is
// the descriptor of a socket to the Python process. The server writes a zero byte there
// once it is ready, and ends when Python closes the other end.
func ownerFlag() cli.Flag { return &cli.IntFlag{Name: "owner-fd", Hidden: true} }

func ownedMode(c *cli.Context) daemon.Mode { return daemon.Job(child.Inherit(c.Int("owner-fd"))) }
