package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// A slowRead is a program that waits in a read of a mount, until release is called.
type slowRead struct {
	*conversation
	release func()
}

// startSlowRead starts Perl, which like NumPy does not try again after EINTR. It
// has handlers for SIGUSR1 and SIGINT, and prints how its read ended.
func startSlowRead(t *testing.T) slowRead {
	if _, err := exec.LookPath("perl"); err != nil {
		t.Skip(err)
	}
	const size = 1 << 20
	metadata := fmt.Sprintf(`{"zarr_format": 2, "shape": [%d], "chunks": [%[1]d], "dtype": "|u1", "compressor": null, "fill_value": 0, "order": "C", "filters": null}`, size)
	server := remotetest.NewS3(t, remotetest.Files{".zarray": []byte(metadata), "0": make([]byte, size)})
	point, asked, released := newUser(t, server).mount("--stall-timeout", "1h", "X="+server.URL), make(chan struct{}), make(chan struct{})
	noteAsked, release := sync.OnceFunc(func() { close(asked) }), sync.OnceFunc(func() { close(released) })
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/0") {
			noteAsked()
			<-released
		}
		next.ServeHTTP(w, r)
	})
	// O_DIRECT gives the reader a request of its own on every kernel.
	const script = `use Fcntl; $SIG{USR1} = $SIG{INT} = sub {}; sysopen(F, $ARGV[0], O_RDONLY | O_DIRECT) or die;
		print sysread(F, $data, 4096) // ($!{EINTR} ? "EINTR" : $!), "\n"`
	reader := converse(t, command(t, "perl", "-e", script, filepath.Join(point, "arrays/X.npy")))
	t.Cleanup(release)
	select {
	case <-asked:
	case <-time.After(patience):
		t.Fatal("the reader has asked for nothing")
	}
	return slowRead{reader, release}
}

// signal sends signals, and gives the server longer than it takes to act on them.
func (r slowRead) signal(t *testing.T, signals ...syscall.Signal) {
	for _, sig := range signals {
		noError(t, r.Process.Signal(sig))
	}
	time.Sleep(1500 * time.Millisecond)
}

func TestAReadOutlastsHarmlessSignals(t *testing.T) {
	t.Parallel()
	reader := startSlowRead(t)
	reader.signal(t, syscall.SIGTSTP, syscall.SIGSTOP, syscall.SIGUSR1, syscall.SIGWINCH)
	noError(t, reader.Process.Signal(syscall.SIGCONT))
	reader.release()
	reader.expect(t, "4096")
}

func TestAReaderCanBeEndedAfterAHarmlessSignal(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGUSR2} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			reader := startSlowRead(t)
			reader.signal(t, syscall.SIGUSR1)
			noError(t, reader.Process.Signal(sig))
			if sig == syscall.SIGINT {
				reader.expect(t, "EINTR")
				return
			}
			eventually(t, "the reader has ended", func() bool { return hasEnded(reader.Process.Pid) })
			reader.status()
			if got := reader.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != sig {
				t.Errorf("it was ended by %v", got)
			}
		})
	}
}
