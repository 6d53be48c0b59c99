package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const (
	someUser = 12345 // has no entry in /etc/passwd
	nobody   = 65534
)

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can set this test up")
	}
}

// A clusterNode is a mount namespace in which every user may open /dev/fuse.
type clusterNode struct {
	pid                int
	dir, source, point string
}

// newClusterNode also runs the shell commands in setup there, with $1 for a
// scratch directory. The mountpoint belongs to owner.
func newClusterNode(t *testing.T, owner int, setup string) *clusterNode {
	t.Helper()
	needFUSE(t)
	needRoot(t)
	dir, err := os.MkdirTemp(filepath.Dir(executable), "node") //nolint:usetesting // other users cannot enter t.TempDir()
	noError(t, err)
	holder := converse(t, command(t, "unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs -o mode=1777 node "$1"
		mknod -m 666 "$1/fuse" c 10 229
		mount --bind "$1/fuse" /dev/fuse
		cp -R "$2" "$1/a,cts"; chmod -R a+rX "$1/a,cts"
		install -d -o "$3" "$1/mnt"
		root=/
		`+setup+`
		exec chroot "$root" sh -c 'echo ready; read -r _'`, "sh", dir, sample("acts"), strconv.Itoa(owner)))
	holder.expect(t, "ready")
	n := &clusterNode{holder.Process.Pid, dir, dir + "/a,cts", dir + "/mnt"}
	t.Cleanup(func() { finish(t, n.command(t, 0, executable, "unmount", "--lazy", n.point)) })
	return n
}

const (
	// Linux refuses user namespaces in a chroot.
	withoutNamespaces = `root=$1/root; mkdir "$root"; mount --rbind / "$root"`
	withoutFusermount = `for f in /usr/bin/fusermount* /bin/fusermount*; do [ ! -x "$f" ] || mount --bind /dev/null "$f"; done`
)

// command runs a program as uid, with no home and an empty PATH.
func (n *clusterNode) command(t *testing.T, uid int, args ...string) *exec.Cmd {
	id := strconv.Itoa(uid)
	cmd := command(t, "nsenter", append([]string{"-t", strconv.Itoa(n.pid), "--mount", "--root", "--wd", "-S", id, "-G", id}, args...)...)
	cmd.Env = []string{"PATH=", "TMPDIR=" + n.dir, "GORACE=" + os.Getenv("GORACE")}
	return cmd
}

func (n *clusterNode) shardfs(t *testing.T, uid int, args ...string) result {
	t.Helper()
	return finish(t, n.command(t, uid, append([]string{executable}, args...)...))
}

func TestRunNeedsNoPrivilegeAndNoHelper(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, someUser, withoutFusermount)
	got := n.shardfs(t, someUser, "run", n.source, n.point, "--", "/bin/sh", "-ec", `
		/usr/bin/id -u; /usr/bin/id -g; /usr/bin/stat -c '%u %s' "$1/`+toyLayer+`"
		/bin/grep -c '^Cap\(Inh\|Prm\|Eff\|Amb\):.0*$' /proc/self/status
		/usr/bin/cmp "$2/toy/sentiment/train/acts.npy" "$1/acts/toy/sentiment/train/acts.npy"
		"$0" status "$1" >/dev/null`, executable, n.point, n.source).succeeded(t)
	if !strings.HasPrefix(got, "12345\n12345\n12345 ") || !strings.HasSuffix(got, "\n4\n") {
		t.Errorf("uid, gid, owner and size, and empty capability sets:\n%s", got)
	}
}

func TestMountThroughFusermount(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, nobody, "")
	file := filepath.Join(n.point, toyLayer)
	n.shardfs(t, nobody, "mount", n.source, n.point).succeeded(t)
	finish(t, n.command(t, nobody, "/bin/cat", file)).succeeded(t)
	finish(t, n.command(t, someUser, "/bin/cat", file)).failed(t, 1, "Permission denied")
	n.shardfs(t, someUser, "unmount", n.point).failed(t, 1, "cannot unmount")
	finish(t, n.command(t, nobody, "/bin/sh", "-c", `cd "$1" && "$0" unmount "$1"`, executable, n.point)).failed(t, 1, "in use")

	var pid int
	_, report, _ := strings.Cut(n.shardfs(t, nobody, "status").succeeded(t), "pid ")
	_, err := fmt.Sscanf(report, "%d", &pid)
	noError(t, err)
	killAndWait(t, pid)
	n.shardfs(t, nobody, "mount", n.source, n.point).succeeded(t)
	n.shardfs(t, nobody, "unmount", n.point).succeeded(t)
	if mountedFor(t, n.pid, n.point) {
		t.Error("a mount is left")
	}
}

func TestOtherUsersMayReadButNotControl(t *testing.T) {
	t.Parallel()
	n := newClusterNode(t, 0, "")
	n.shardfs(t, 0, "mount", "--allow-other", n.source, n.point).succeeded(t)
	finish(t, n.command(t, nobody, "/bin/cat", filepath.Join(n.point, toyLayer))).succeeded(t)
	n.shardfs(t, nobody, "status", n.point).failed(t, 1, "another user")
	n.shardfs(t, nobody, "refresh", n.point).failed(t, 1, "another user")
}

func TestFailuresSayWhatToDo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, flag, advice string }{
		"no device":         {`mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3`, "-f", "modprobe fuse"},
		"closed device":     {`chmod 600 /dev/fuse`, "-f", "chmod 666"},
		"no helper":         {withoutFusermount, "-f", "fuse3"},
		"foreign directory": {`chown 0 "$1/mnt"`, "-f", "that you own"},
		"allow-other":       {`[ ! -e /etc/fuse.conf ] || mount --bind /dev/null /etc/fuse.conf`, "--allow-other", "Leave out --allow-other"},
		"unknown user":      {`mount --bind /dev/null /etc/passwd; echo 'passwd: files' >"$1/nss"; mount --bind "$1/nss" /etc/nsswitch.conf`, "-f", "id -un"},
		"too many mounts":   {`echo 'mount_max = 0' >"$1/conf"; mount --bind "$1/conf" /etc/fuse.conf`, "-f", "raise mount_max"},
		// Like BeeGFS, mqueue is not on fusermount3's list.
		"unlisted filesystem": {`unshare --ipc mount -t mqueue none "$1/mnt"; chown 65534 "$1/mnt"`, "-f", "BeeGFS"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newClusterNode(t, nobody, c.setup)
			n.shardfs(t, nobody, "mount", c.flag, n.source, n.point).failed(t, 1, c.advice, "`export`")
		})
	}
}
