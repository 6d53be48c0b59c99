package sourcetest

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// AwaitFileClock waits until a newly written file gets a time later than the call. The
// kernel's clock for files is coarse, and lags behind [time.Now].
func AwaitFileClock(t testing.TB) {
	t.Helper()
	probe := filepath.Join(t.TempDir(), "probe")
	for called := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := os.WriteFile(probe, []byte{0}, 0o600); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(probe)
		if err != nil {
			t.Fatal(err)
		}
		if info.ModTime().After(called) {
			return
		}
	}
}
