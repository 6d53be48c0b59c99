package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/nearest"
)

func unknownCommand(c *cli.Context, name string) error {
	var known []string
	for _, command := range c.App.VisibleCommands() {
		known = append(known, command.Name)
	}
	return usagef(c, "there is no command %q%s", name, nearest.Hint(name, known))
}

func onUsageError(c *cli.Context, err error, _ bool) error {
	// The flag package has no type for this error.
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		return unknownFlag(c, name)
	}
	return usagef(c, "%v", err)
}

func unknownFlag(c *cli.Context, name string) error {
	var owners []string
	for _, command := range c.App.VisibleCommands() {
		if findFlag(command, name) != nil {
			owners = append(owners, command.Name)
		}
	}
	if owners != nil {
		return usagef(c, "there is no flag %s here; it goes after %s", dashed(name), strings.Join(owners, ", "))
	}
	var known []string
	for _, flag := range c.Command.VisibleFlags() {
		known = append(known, dashed(flag.Names()[0]))
	}
	return usagef(c, "there is no flag %s%s", dashed(name), nearest.Hint("--"+name, known))
}

func dashed(flag string) string {
	if len(flag) == 1 {
		return "-" + flag
	}
	return "--" + flag
}
