package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// genericOptions are for mount(8) and systemd, or make no difference to a mount
// that is always ro, nosuid and nodev and has no executable file.
var genericOptions = strings.Fields(`defaults ro rw auto noauto nofail _netdev comment user nouser users owner group
	dev nodev suid nosuid exec noexec sync async dirsync default_permissions
	atime noatime diratime nodiratime relatime norelatime strictatime nostrictatime lazytime nolazytime`)

// mountOption matches up to a comma that is not in double quotes.
var mountOption = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)

// fromMountHelper turns the call that mount(8) makes for the type fuse.shardfs,
// "shardfs SOURCE MOUNTPOINT -o OPTIONS", into one of `shardfs mount`. The
// option cache_size=2GiB is the flag --cache-size, and source=PATH is a further
// SOURCE. Any other call is returned as it is.
func fromMountHelper(app *cli.App, args []string) []string {
	if len(args) != 5 || args[3] != "-o" || app.Command(args[1]) != nil {
		return args
	}
	call, sources := []string{args[0], "mount"}, []string{args[1]}
	for _, option := range mountOption.FindAllString(args[4], -1) {
		name, value, hasValue := strings.Cut(option, "=")
		if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		flag := "--" + strings.ReplaceAll(name, "_", "-")
		switch {
		case slices.Contains(genericOptions, name) || strings.HasPrefix(strings.ToLower(name), "x-"):
		case name == "source":
			sources = append(sources, value)
		case hasValue:
			call = append(call, flag+"="+value)
		default:
			call = append(call, flag)
		}
	}
	return slices.Concat(call, []string{"--"}, sources, args[2:3])
}
