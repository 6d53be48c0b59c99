package fs

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// statusWith returns a thread's status in which each of some masks has one signal.
func statusWith(state string, signals map[string]syscall.Signal) string {
	text := "Name:\tSigPnd: 100\nState:\t" + state + "\nSigQ:\t1/31405\n"
	for _, name := range []string{"SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt"} {
		text += fmt.Sprintf("%s:\t%016x\n", name, uint64(1)<<signals[name]>>1)
	}
	return text
}

func TestWhichSignalsEndARequest(t *testing.T) {
	type masks = map[string]syscall.Signal
	const realTime = syscall.Signal(40)
	for name, c := range map[string]struct {
		signals masks
		goesOn  bool
	}{
		"none, as after SIGCONT or in the freezer": {nil, true},
		"Ctrl-Z":                      {masks{"ShdPnd": syscall.SIGTSTP}, true},
		"a suspended job":             {masks{"ShdPnd": syscall.SIGSTOP}, true},
		"a warning with a handler":    {masks{"ShdPnd": syscall.SIGUSR1, "SigCgt": syscall.SIGUSR1}, true},
		"a warning without one":       {masks{"ShdPnd": syscall.SIGUSR1, "SigCgt": syscall.SIGUSR2}, false},
		"a child has ended":           {masks{"ShdPnd": syscall.SIGCHLD, "SigCgt": syscall.SIGCHLD}, true},
		"a real-time signal":          {masks{"SigPnd": realTime}, false},
		"Ctrl-C with a handler":       {masks{"ShdPnd": syscall.SIGINT, "SigCgt": syscall.SIGINT}, false},
		"kill":                        {masks{"ShdPnd": syscall.SIGTERM}, false},
		"kill, which the thread bars": {masks{"ShdPnd": syscall.SIGTERM, "SigBlk": syscall.SIGTERM}, true},
		"a hangup under nohup":        {masks{"ShdPnd": syscall.SIGHUP, "SigIgn": syscall.SIGHUP}, true},
		"its process is ending":       {masks{"SigPnd": syscall.SIGKILL}, false},
	} {
		if got := mayGoOnWaiting(statusWith("D (disk sleep)", c.signals)); got != c.goesOn {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestACallerThatCannotBeSeenCanBeKilled(t *testing.T) {
	if !isMeantToEnd(0) || mayGoOnWaiting(statusWith("S (sleeping)", nil)) || mayGoOnWaiting("State:\tD\n") {
		t.Error("its request goes on")
	}
}

func FuzzThreadStatus(f *testing.F) {
	f.Add(statusWith("D (disk sleep)", nil))
	f.Fuzz(func(t *testing.T, status string) {
		killed := status + "\nSigPnd:\t0000000000000100\nSigBlk:\t0\nSigIgn:\t0\nSigCgt:\t0\n"
		if mayGoOnWaiting(killed) || mayGoOnWaiting(status) && !strings.Contains(status, "ShdPnd:") {
			t.Error("the request goes on")
		}
	})
}
