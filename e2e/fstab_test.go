package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

func TestMountHelperCall(t *testing.T) {
	t.Parallel()
	point, log := mountpoint(t), filepath.Join(t.TempDir(), "a,b.log")
	shardfs(t, sample("acts"), point, "-o", "rw,no_such_option").failed(t, 2, "no-such-option")
	const generic = `rw,noauto,x-systemd.automount,dev,suid,nosymfollow,noiversion,nomand,silent,user=me,context="a:b:c:s0:c1,c2"`
	options := fmt.Sprintf(`%s,page_cache,source=%s,log="%s"`, generic, sample("store"), log)
	shardfs(t, sample("acts"), point, "-o", options).failed(t, 0, "no SELinux label")
	if status := statusOf(t, point); status.DirectIO || status.Log != log || len(status.Sources) != 2 {
		t.Errorf("mounted as %+v", status)
	}
	shardfs(t, sample("acts"), point, "-o", "rw").failed(t, 1, "already mounted")
}

func TestMountAllMountsEachLineOnce(t *testing.T) {
	t.Parallel()
	needFUSE(t)
	needRoot(t)
	if _, err := exec.LookPath("mount.fuse3"); err != nil {
		t.Skip(err)
	}
	web := remotetest.NewWeb(t, remotetest.Files{"scgpt.h5": contentOf(t, sample("scgpt.h5"))})
	for _, source := range []string{sample("acts") + "/", "mine=" + sample("acts"), "mine=" + web.URL + "/scgpt.h5?signature=secret"} {
		point, dir := mountpoint(t), t.TempDir()
		// mount(8) looks for shardfs only in the system's folders, so one is replaced in a private namespace.
		line := fmt.Sprintf("%s %s fuse.shardfs nosymfollow,log=%s/log 0 0\n", source, point, dir)
		noError(t, os.WriteFile(filepath.Join(dir, "fstab"), []byte(line), 0o600))
		const script = `mount --bind "$(dirname "$0")" /usr/local/bin && trap '"$0" unmount "$2"' EXIT &&
			mount -a -T "$1" && mount -a -T "$1" && grep -F " $2 " /proc/self/mounts`
		mounts := finish(t, command(t, "unshare", "--mount", "sh", "-c", script, executable, filepath.Join(dir, "fstab"), point)).succeeded(t)
		if strings.Count(mounts, "\n") != 1 || strings.Contains(mounts, "secret") {
			t.Errorf("%s: the mount table has:\n%s", source, mounts)
		}
	}
}
