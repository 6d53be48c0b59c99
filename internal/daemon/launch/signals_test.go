package launch

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestRelayPassesOnWhatTheMonitorMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		received, monitored := make(chan os.Signal), make(chan os.Signal)
		var passed []os.Signal
		go relay(received, monitored, func(sig os.Signal) { passed = append(passed, sig) })

		monitored <- syscall.SIGINT // to the group, seen by the monitor first
		received <- syscall.SIGINT
		received <- syscall.SIGTERM // to the group, seen by the monitor late
		received <- syscall.SIGUSR1
		time.Sleep(maxSkew / 2)
		monitored <- syscall.SIGTERM
		time.Sleep(3 * maxSkew)
		received <- syscall.SIGINT
		time.Sleep(3 * maxSkew)
		close(received)
		synctest.Wait()

		if want := []os.Signal{syscall.SIGUSR1, syscall.SIGINT}; !slices.Equal(passed, want) {
			t.Errorf("passed on %v, want %v", passed, want)
		}
	})
}
