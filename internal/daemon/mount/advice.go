package mount

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// explain wraps the error of a failed mount with advice on what to do next.
func explain(point string, err error) error {
	return fmt.Errorf("cannot mount at %s: %w\n%s\n`shardfs ls`, `cat` and `export` give the same files without FUSE.", //nolint:revive,staticcheck // whole sentences for the user
		point, err, advice(err))
}

const tryPrivateRun = "Where user namespaces are on, `shardfs run` without --shared or --no-namespace needs no fusermount3."

// advice recognises fusermount3's failures by the messages in libfuse's util/fusermount.c.
func advice(err error) string {
	fd, deviceErr := openDevice()
	if deviceErr == nil {
		_ = unix.Close(fd)
	}
	switch {
	case errors.Is(deviceErr, fs.ErrPermission):
		return "You may not open " + device + ". Ask an administrator for `chmod 666 " + device + "`, its usual mode."
	case deviceErr != nil:
		return "There is no working " + device + ". Ask an administrator for `modprobe fuse`, or start the container with `--device " + device + "`."
	case errors.Is(err, errNoHelper):
		return "Ask an administrator for the fuse3 package. " + tryPrivateRun
	case helperSaid(err, "could not determine username"):
		return "fusermount3 needs your user name, which this node does not know (`id -un` fails too). " + tryPrivateRun
	case helperSaid(err, "too many FUSE filesystems"):
		return "Unmount what you no longer need (`shardfs status` lists your mounts), or ask an administrator to raise mount_max."
	case helperSaid(err, "user_allow_other"):
		return "Leave out --allow-other, or ask an administrator to add user_allow_other to /etc/fuse.conf."
	case helperSaid(err, "mounting over filesystem type"):
		return "fusermount3 allows mountpoints only on the filesystems that it knows, and BeeGFS, for example, is not one. Choose one on a local disk, as under /tmp; the source can stay where it is."
	case helperSaid(err, "mountpoint is not empty"): // only the fusermount of FUSE 2 refuses this
		return "Choose an empty directory as the mountpoint."
	case helperSaid(err, "mountpoint"):
		return "Choose a mountpoint that you own and can write to, such as a new directory under /tmp."
	}
	return "This system does not let you mount here. " + tryPrivateRun + " In Apptainer, use --fusemount."
}
