package mount

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// explain adds the next step to a failed mount.
func explain(point string, err error) error {
	return fmt.Errorf("cannot mount at %s: %w\n%s\n`shardfs ls`, `cat` and `export` give the same files without FUSE.", //nolint:revive,staticcheck // whole sentences for the user
		point, err, advice(err))
}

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
		return "Install the fuse3 package, or use `shardfs run`, which needs no helper where user namespaces are on."
	case helperSaid(err, "user_allow_other"):
		return "Leave out --allow-other, or ask an administrator to add user_allow_other to /etc/fuse.conf."
	case helperSaid(err, "mounting over filesystem type"):
		return "fusermount3 refuses mountpoints on some filesystems, such as Lustre. Choose one on a local disk, as under /tmp; the source can stay where it is."
	case helperSaid(err, "mountpoint"):
		return "Choose a mountpoint that you own and can write to, such as a new directory under /tmp."
	}
	return "This system does not let you mount here. Try `shardfs run`, which needs no privileges where user namespaces are on; in Apptainer use --fusemount."
}
