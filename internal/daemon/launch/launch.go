// Package launch runs a command with a mount that lasts exactly as long as it.
//
// The user's process is the launcher, which never reads from the mount. It has
// three children, each of which ends when its link to the launcher closes:
//
//   - The starter enters a private namespace, mounts there, hands the FUSE
//     descriptor back, and becomes the command once the server is ready.
//   - The server stays outside, so it can neither deadlock on its own mount nor
//     keep the namespace alive. Where namespaces are off it mounts for itself.
//   - The monitor tells the launcher which signals need passing on, and clears
//     the mount if the launcher and the server are killed together.
//
// With [RunShared] there is no namespace, and only the first launcher on a node
// starts a server. That server ends with its last user, as package share describes.
package launch

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

// The roles of the launcher's children.
const (
	Starter        child.Role = "starter"         // only becomes the command
	PrivateStarter child.Role = "private-starter" // first mounts in its own namespace
	Server         child.Role = "server"          // makes an ordinary mount
	PrivateServer  child.Role = "private-server"  // serves what the private starter mounted
	SharedServer   child.Role = "shared-server"   // makes an ordinary mount for several ranks
	Monitor        child.Role = "monitor"
)

// Run starts the children and waits for the command. It returns the command's exit status,
// or the server's if the server could not start.
func Run(point string, private bool) (status int, err error) {
	starter, fd, err := startStarter(private)
	if err != nil {
		return 0, err
	}
	server, err := startServer(fd)
	if err != nil {
		starter.End()
		return 0, err
	}
	if _, ready := server.Receive(); ready {
		status, err = supervise(starter, point)
	} else {
		starter.End()
		status = server.Wait() // the server has printed the cause
	}
	reportIfKilled(point, server.End())
	if err == nil {
		err = mount.ClearDead(point)
	}
	return status, err
}

// reportIfKilled prints the signal that killed a server, which could not report that
// itself.
func reportIfKilled(point string, status int) {
	if status > 128 {
		fmt.Fprintf(os.Stderr, "shardfs: the server of %s was killed by %s\n", point, unix.SignalName(syscall.Signal(status-128)))
	}
}

// startStarter starts the starter, in a private mount namespace if that is wanted and
// possible. It returns the FUSE descriptor that the starter has mounted there, or 0 if
// there is no namespace.
func startStarter(private bool) (starter *child.Process, fd int, err error) {
	for _, attr := range namespaces(private) {
		if starter, err = child.Start(PrivateStarter, os.Args, attr); err != nil {
			continue
		}
		if fd, err = starter.ReceiveFD(); err == nil {
			return starter, fd, nil
		}
		starter.End()
	}
	starter, err = child.Start(Starter, os.Args, nil)
	return starter, 0, err
}

// namespaces returns the ways to get a private mount namespace, best first.
func namespaces(wanted bool) (ways []*syscall.SysProcAttr) {
	if !wanted {
		return nil
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 { // in a user namespace, root could no longer read other users' files
		ways = append(ways, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS})
	}
	return append(ways, &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	})
}

func startServer(fd int) (*child.Process, error) {
	if fd == 0 {
		return child.Start(Server, os.Args, nil)
	}
	server, err := child.Start(PrivateServer, os.Args, nil)
	if err == nil {
		_ = server.GiveFD(fd) // this fails only if the server has died, which Run then reports
	}
	return server, err
}
