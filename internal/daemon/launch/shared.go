package launch

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
	"github.com/shardfs/shardfs/internal/daemon/share"
)

// errServerFailed means that the server has printed why it could not start.
var errServerFailed = errors.New("the server could not start")

// RunShared is the launcher of one rank, which shares a server and an ordinary
// mount with the other ranks on the node. It returns what [Run] does.
func RunShared(point string, settings share.Settings) (status int, err error) {
	rank, err := share.Join(point, settings, func(listener int) (child.Link, error) {
		server, err := startOnAllCPUs(SharedServer)
		if err != nil {
			return child.Link{}, errors.Join(err, unix.Close(listener))
		}
		_ = server.GiveFD(listener) // this fails only if the server has died
		if _, ready := server.Receive(); !ready {
			status = server.End()
			return child.Link{}, errServerFailed
		}
		go server.Wait() // so that it leaves no zombie if it ends before this rank
		return server.Link, nil
	})
	if errors.Is(err, errServerFailed) {
		reportIfKilled(point, status)
		return status, mount.ClearDead(point)
	}
	if err != nil {
		return 0, err
	}
	starter, err := child.Start(Starter, os.Args, nil)
	if err == nil {
		status, err = supervise(starter, point)
	}
	if !rank.Leave() {
		fmt.Fprintf(os.Stderr, "shardfs: the shared server of %s ended before the command did\n", point)
	}
	return status, errors.Join(err, mount.ClearDead(point))
}

// startOnAllCPUs starts a child that may use every CPU of the job's cpuset.
// mpirun and srun bind each rank to its own cores, and a server that inherited
// this would do the work of all ranks on the cores of the first.
func startOnAllCPUs(role child.Role) (*child.Process, error) {
	runtime.LockOSThread() // a child inherits the CPUs of the thread that starts it
	defer runtime.UnlockOSThread()
	var own, all unix.CPUSet
	all.Fill()
	if unix.SchedGetaffinity(0, &own) == nil && unix.SchedSetaffinity(0, &all) == nil {
		defer unix.SchedSetaffinity(0, &own) //nolint:errcheck // the thread had these CPUs a moment ago
	}
	return child.Start(role, os.Args, nil)
}
