package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// behindSSHFS mounts a folder through sshfs, which talks to an SFTP server on
// the loopback interface.
func behindSSHFS(t *testing.T, dir string) string {
	const server = "/usr/lib/openssh/sftp-server"
	for _, program := range []string{"sshfs", server} {
		if _, err := exec.LookPath(program); err != nil || os.Geteuid() != 0 {
			t.Skipf("it takes root and %s", program)
		}
	}
	needFUSE(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	sftp := command(t, server, "-R")
	go func() {
		if conn, err := listener.Accept(); err == nil {
			sftp.Stdin, sftp.Stdout = conn, conn
			_ = sftp.Run() // it ends with the test, and a failure shows in the reads
		}
	}()
	point := t.TempDir()
	port := fmt.Sprint("directport=", listener.Addr().(*net.TCPAddr).Port)
	finish(t, command(t, "sshfs", "-o", port, "127.0.0.1:"+dir, point)).succeeded(t)
	t.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
	return point
}

func TestAStoreBehindSSHFSReadsWhole(t *testing.T) {
	remote := behindSSHFS(t, sample("store"))
	point, local := mount(t, remote), mount(t, sample("store"))
	inode := func() uint64 {
		var st unix.Stat_t
		if err := unix.Stat(filepath.Join(remote, "p2/radicals/shard_0000_00.zarr/fock_b/zarr.json"), &st); err != nil {
			t.Fatal(err)
		}
		return st.Ino
	}
	if _, err := os.ReadDir(filepath.Join(point, "p2/radicals")); err != nil {
		t.Fatal(err)
	}
	// A remount makes the kernel forget the files, and sshfs then renumbers them.
	before := inode()
	for deadline := time.Now().Add(patience); inode() == before; time.Sleep(10 * time.Millisecond) {
		if err := unix.Mount("", remote, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""); err != nil || time.Now().After(deadline) {
			t.Fatalf("the files keep their numbers: %v", err)
		}
	}
	finish(t, command(t, "diff", "-r", point, local)).succeeded(t)
}
