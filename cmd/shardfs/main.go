// Shardfs mounts packed scientific data as ordinary files. Run `shardfs --help` for its
// commands, each of which has a file of its own here.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/daemon/child"
)

// version is set by the Makefile.
var version = "devel"

func main() {
	progress.Enable()
	app := newApp()
	args := flagsFirst(app, fromMountHelper(app, os.Args))
	if !child.IsChild() { // a child gets its parent's arguments, and would warn again
		warnOfReplacedValues(app, args)
	}
	os.Exit(exitStatus(app.Run(args)))
}

func newApp() *cli.App {
	app := &cli.App{
		Name:    "shardfs",
		Usage:   "mount packed scientific data as ordinary files",
		Version: version,
		Description: `shardfs shows the data in a SOURCE as a tree of folders and files, and decodes each
file when it is read. A SOURCE is a file or folder that holds one of these:
  - quantum-chemistry calculations: an OMol25 store, QH9, nablaDFT, OMol_CSH, your own
    .npz files, or the output of export or pack
  - Zarr or HDF5 arrays
  - a cache of model activations or of scGPT features, or a Perturb-seq experiment
It may be a URL: hf://datasets/NS/NAME/FOLDER, s3://BUCKET/PREFIX or https://...
Write NAME=PATH to choose its name in the tree.

Examples:
  shardfs info /lustre/omol
  shardfs mount /lustre/omol /tmp/omol
  python -c 'import numpy; numpy.load("/tmp/omol/p2/DATASET/CALC_ID/fock_a.npy")'
  shardfs unmount /tmp/omol`,
		Commands:                  commands(),
		DisableSliceFlagSeparator: true,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // main does the exiting
		Action: func(c *cli.Context) error {
			if c.NArg() > 0 {
				return unknownCommand(c, c.Args().First())
			}
			return usagef(c, "a command is needed")
		},
	}
	app.CommandNotFound = func(c *cli.Context, name string) { // only `help NAME` comes here
		os.Exit(exitStatus(unknownCommand(c, name)))
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = onUsageError, true
		for _, flag := range command.Flags {
			if flag, ok := flag.(*cli.BoolFlag); ok {
				flag.DisableDefaultText = true // "(default: false)" tells nothing
			}
		}
	}
	return app
}

// A usageError is a mistake in the command line, which gives exit status 2.
type usageError struct{ message, command string }

func (e *usageError) Error() string {
	return fmt.Sprintf("%s\nSee `%s --help`.", e.message, e.command)
}

func usagef(c *cli.Context, format string, args ...any) error {
	return &usageError{message: fmt.Sprintf(format, args...), command: c.Command.HelpName}
}

// An exitCode ends the program with that status and no message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// withoutCredentials removes the credentials from any URL of the command line that a
// message quotes. That can happen if a URL was typed where something else belongs.
// Messages about sources never contain credentials.
func withoutCredentials(message string) string {
	for _, arg := range os.Args {
		_, value, _ := strings.Cut(arg, "=") // the VALUE of --flag=VALUE or NAME=VALUE
		for _, text := range []string{arg, value} {
			if catalog.IsURL(text) && strings.ContainsAny(text, "?@") {
				message = strings.ReplaceAll(message, text, catalog.ParseSource(text).Path)
			}
		}
	}
	return message
}

func exitStatus(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintln(os.Stderr, "shardfs:", withoutCredentials(err.Error()))
	_, wrongCall := errors.AsType[*usageError](err)
	_, wrongQuery := errors.AsType[*query.Mistake](err)
	if wrongCall || wrongQuery {
		return 2
	}
	return 1
}
