package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// A slowRead is a program that waits in a read of a mount, until release is called.
type slowRead struct {
	*conversation
	release      func()
	startAnother func() *conversation // on the same mount
}

// startSlowRead starts Perl, which like NumPy does not try again after EINTR. It
// has handlers for SIGUSR1 and SIGINT, and prints how its read ended.
func startSlowRead(t *testing.T) slowRead {
	if _, err := exec.LookPath("perl"); err != nil {
		t.Skip(err)
	}
	metadata := fmt.Sprintf(`{"zarr_format": 2, "shape": [%d], "chunks": [%[1]d], "dtype": "|u1", "compressor": null, "fill_value": 0, "order": "C", "filters": null}`, 1<<20)
	files := remotetest.Files{".zgroup": []byte(`{"zarr_format": 2}`)}
	asked, released := make(map[string]chan struct{}), make(chan struct{})
	for _, array := range []string{"first", "second"} {
		files[array+"/.zarray"], files[array+"/0"], asked[array] = []byte(metadata), make([]byte, 1<<20), make(chan struct{}, 1)
	}
	server := remotetest.NewS3(t, files)
	point, release := newUser(t, server).mount("--stall-timeout", "1h", "X="+server.URL), sync.OnceFunc(func() { close(released) })
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if path.Base(r.URL.Path) == "0" {
			select {
			case asked[path.Base(path.Dir(r.URL.Path))] <- struct{}{}:
			default:
			}
			<-released
		}
		next.ServeHTTP(w, r)
	})
	start := func(array string) *conversation {
		// O_DIRECT gives the reader a request of its own on every kernel.
		const script = `use Fcntl; $SIG{USR1} = $SIG{INT} = sub {}; sysopen(F, $ARGV[0], O_RDONLY | O_DIRECT) or die;
			print sysread(F, $data, 4096) // ($!{EINTR} ? "EINTR" : $!), "\n"`
		reader := converse(t, command(t, "perl", "-e", script, filepath.Join(point, "arrays/X", array+".npy")))
		t.Cleanup(release)
		eventually(t, "the reader has asked for its chunk", func() bool { return len(asked[array]) > 0 })
		return reader
	}
	return slowRead{start("first"), release, func() *conversation { return start("second") }}
}

// signal sends signals, and waits until the server has had the chance to act on
// them: until it has ended a read that began later and was interrupted later.
func (r slowRead) signal(t *testing.T, signals ...syscall.Signal) {
	for _, sig := range signals {
		noError(t, r.Process.Signal(sig))
	}
	later := r.startAnother()
	noError(t, later.Process.Signal(syscall.SIGINT))
	later.expect(t, "EINTR")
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
