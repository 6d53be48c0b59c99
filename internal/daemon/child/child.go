// Package child starts this program again in a given role, since a Go program
// cannot fork. The child parses the same command line, and has the same working
// directory and descriptors, so relative paths and pipes work in it.
package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Role tells a child what it was started for. It is empty in the process that
// the user started.
type Role string

const roleVariable = "_SHARDFS_CHILD"

// A Process is a running child.
type Process struct {
	Link
	cmd *exec.Cmd
}

// Start runs this program with args, which begin with its name.
func Start(role Role, args []string, attr *syscall.SysProcAttr) (*Process, error) {
	ours, theirs, err := NewLinks()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: args, SysProcAttr: attr,
		Env:   append(os.Environ(), fmt.Sprintf("%s=%s %d", roleVariable, role, theirs.Fd())),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	// The child inherits the link under the number that it has here. ExtraFiles
	// would move it to 3, over any descriptor that the user passes as /dev/fd/3.
	if _, err = unix.FcntlInt(theirs.Fd(), unix.F_SETFD, 0); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = ours.Close()
		return nil, fmt.Errorf("starting the %s: %w", role, err)
	}
	return &Process{Link: ours, cmd: cmd}, nil
}

// isChild is read at the start, since [Self] clears the variable.
var isChild = os.Getenv(roleVariable) != ""

// IsChild reports whether [Start] started this process.
func IsChild() bool { return isChild }

// Self returns the role of this process and its link to the parent. It may be
// called once.
func Self() (Role, Link) {
	var (
		role Role
		fd   int
	)
	if _, err := fmt.Sscan(os.Getenv(roleVariable), &role, &fd); err != nil {
		return "", Link{}
	}
	_ = os.Unsetenv(roleVariable)
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0) // otherwise ps would show "exe"
	return role, Inherit(fd)
}

// Signal sends sig to the child, unless it has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// InOurGroup reports whether the child is still in this process's group.
func (p *Process) InOurGroup() bool {
	group, err := unix.Getpgid(p.cmd.Process.Pid)
	return err == nil && group == unix.Getpgrp()
}

// Wait returns the child's exit status, or 128+n if signal n ended it.
func (p *Process) Wait() int {
	_ = p.cmd.Wait() // ProcessState has the outcome
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// End closes the link, which tells the child to exit, and returns its exit status.
func (p *Process) End() int {
	_ = p.Close()
	return p.Wait()
}
