package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

// helperFlag is the hidden flag of `shardfs mount` that marks a call from mount(8).
const helperFlag = "mount-helper"

// genericOptions are ignored. They are meant for mount(8) and systemd, or make no
// difference to a mount that is always ro, nosuid and nodev, and has no links or
// executable files.
var genericOptions = strings.Fields(`defaults ro rw auto noauto nofail _netdev comment helper uhelper silent loud
	user nouser users nousers owner noowner group nogroup
	dev nodev suid nosuid exec noexec symfollow nosymfollow sync async dirsync
	iversion noiversion mand nomand default_permissions nonempty
	atime noatime diratime nodiratime relatime norelatime strictatime nostrictatime lazytime nolazytime`)

// labelOptions set SELinux labels, and are ignored with a warning. The mount gets the
// label that the policy gives all FUSE mounts.
var labelOptions = []string{"context", "fscontext", "defcontext", "rootcontext"}

// mountOption matches one option of a list, up to a comma that is not in double quotes.
var mountOption = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)

// fromMountHelper turns the call that mount(8) makes for the type fuse.shardfs,
// "shardfs SOURCE MOUNTPOINT -o OPTIONS", into one of `shardfs mount`. The
// option cache_size=2GiB is the flag --cache-size, and source=PATH is a further
// SOURCE. Any other call is returned as it is.
func fromMountHelper(app *cli.App, args []string) []string {
	if len(args) != 5 || args[3] != "-o" || app.Command(args[1]) != nil {
		return args
	}
	call, sources := []string{args[0], "mount", "--" + helperFlag}, []string{args[1]}
	for _, option := range mountOption.FindAllString(args[4], -1) {
		name, value, hasValue := strings.Cut(option, "=")
		if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		flag := "--" + strings.ReplaceAll(name, "_", "-")
		switch {
		case slices.Contains(genericOptions, name) || strings.HasPrefix(strings.ToLower(name), "x-"):
		case slices.Contains(labelOptions, name):
			if !child.IsChild() { // the parent has warned
				stderrLog().Warn("shardfs sets no SELinux label", "option", name)
			}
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

// isAlreadyMountedURL reports whether mount(8) asks for a remote source that is already
// mounted at the target. `mount -a` normally skips a line of fstab whose source is in the
// mount table. It fails to recognise a URL there, because the table has it normalised and
// without credentials.
func isAlreadyMountedURL(t target) bool {
	mounted, err := mount.At(t.point)
	return err == nil && mounted.Source == t.options.Source && mounted.Source != t.sources[0] && catalog.ParseSource(t.sources[0]).IsRemote()
}
