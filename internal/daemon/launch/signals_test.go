package launch

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestRelayPassesOnWhatTheWitnessMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		received, witnessed := make(chan os.Signal), make(chan os.Signal)
		var passed []os.Signal
		go relay(received, witnessed, func(sig os.Signal) { passed = append(passed, sig) })

		witnessed <- syscall.SIGINT // to the group, seen by the witness first
		received <- syscall.SIGINT
		received <- syscall.SIGTERM // to the group, seen by the witness late
		received <- syscall.SIGUSR1
		time.Sleep(grace / 2)
		witnessed <- syscall.SIGTERM
		time.Sleep(3 * grace)
		received <- syscall.SIGINT
		time.Sleep(3 * grace)
		close(received)
		synctest.Wait()

		if want := []os.Signal{syscall.SIGUSR1, syscall.SIGINT}; !slices.Equal(passed, want) {
			t.Errorf("passed on %v, want %v", passed, want)
		}
	})
}
