package fs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A signalSet has bit n-1 set for signal n, as the masks in /proc do.
type signalSet uint64

const (
	// requestsToEnd ask a program to end, whether or not it has a handler for them.
	requestsToEnd signalSet = 1<<(syscall.SIGHUP-1) | 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGQUIT-1) | 1<<(syscall.SIGTERM-1)
	// neverFatal are those that by default stop a process, continue it or do
	// nothing. Any other signal kills a process that has no handler for it.
	neverFatal signalSet = 1<<(syscall.SIGSTOP-1) | 1<<(syscall.SIGTSTP-1) | 1<<(syscall.SIGTTIN-1) | 1<<(syscall.SIGTTOU-1) |
		1<<(syscall.SIGCONT-1) | 1<<(syscall.SIGCHLD-1) | 1<<(syscall.SIGURG-1) | 1<<(syscall.SIGWINCH-1)
)

// isMeantToEnd reports whether a thread whose request was interrupted has a
// signal pending that is meant to end it.
//
// It also reports true if it cannot tell, so that every reader can be killed.
// That is so for a thread in another PID namespace, which the kernel calls 0.
func isMeantToEnd(thread uint32) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	return err != nil || !mayGoOnWaiting(string(status))
}

// mayGoOnWaiting reports whether the text of /proc/TID/status shows a thread that
// waits for a request, and has no signal pending that is meant to end it.
func mayGoOnWaiting(status string) bool {
	fields := make(map[string]string)
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	// After an interrupt the kernel waits in the state D, and a signal may wake it
	// for a moment. A thread in any other state is not the caller: /proc belongs
	// to another PID namespace than the mount does.
	if !strings.HasPrefix(fields["State"], "D") && !strings.HasPrefix(fields["State"], "R") {
		return false
	}
	var own, shared, blocked, ignored, caught signalSet
	for name, set := range map[string]*signalSet{"SigPnd": &own, "ShdPnd": &shared, "SigBlk": &blocked, "SigIgn": &ignored, "SigCgt": &caught} {
		mask, err := strconv.ParseUint(fields[name], 16, 64)
		if err != nil {
			return false
		}
		*set = signalSet(mask)
	}
	pending := (own | shared) &^ (blocked | ignored)
	return pending&requestsToEnd == 0 && pending&^(caught|neverFatal) == 0
}
