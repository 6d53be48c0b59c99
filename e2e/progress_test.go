package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal here: %v", err)
	}
	t.Cleanup(func() { screen.Close() })
	noError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	noError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal here: %v", err)
	}
	return screen, terminal
}

var endsErased = regexp.MustCompile(`\r +\r$`)

// wantBar runs shardfs with a terminal as its stderr. It calls release once that shows
// a line that matches want, and until then the command must not be able to finish.
func (u user) wantBar(want string, release func(), args ...string) {
	u.t.Helper()
	defer release()
	screen, terminal := openTerminal(u.t)
	cmd := command(u.t, executable, args...)
	cmd.Env, cmd.Stderr = u.env, terminal
	noError(u.t, cmd.Start())
	terminal.Close()
	var shown []byte
	for pattern, buffer := regexp.MustCompile(want), make([]byte, 4096); !pattern.Match(shown); {
		n, err := screen.Read(buffer)
		if err != nil {
			u.t.Fatalf("%s has ended (%v) without showing %s in %q", args, cmd.Wait(), want, shown[max(len(shown)-500, 0):])
		}
		shown = append(shown, buffer[:n]...)
	}
	release()
	rest, _ := io.ReadAll(screen) // which ends in EIO when the terminal is closed
	if err := cmd.Wait(); err != nil || !endsErased.Match(append(shown, rest...)) {
		u.t.Errorf("%s must succeed and erase its bar, but gives %v and %q", args, err, rest)
	}
}

// holdBack has a server wait with its answers for one file until release is called.
func holdBack(server *remotetest.Server, file string) (release func()) {
	released := make(chan struct{})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, file) {
			<-released
		}
		next.ServeHTTP(w, r)
	})
	return sync.OnceFunc(func() { close(released) })
}

// withEstimate matches a bar that has a count, a rate and the time left.
func withEstimate(label, count string) string {
	return label + ` +\d+%[ █░]+` + count + `  [^\r]+/s  \d+:\d\d left`
}

func TestLongJobsShowARateAndAnEstimate(t *testing.T) {
	t.Parallel()
	mine := t.TempDir()
	for name := range strings.SplitSeq("abcdefghijkl", "") { // recognition opens the first eight
		inSVP(t, basis.PySCF).With(values{"label": name}).Save(t, mine+"/"+name+".npz") // equal files would be fetched once
	}
	loose, store := remotetest.ReadFiles(t, mine), remotetest.ReadFiles(t, sample("store"))
	packed := t.TempDir()
	shardfs(t, "pack", "--to", packed, sample("store")).succeeded(t)
	const attributes, matrices = "p2/radicals/shard_0000_00.zarr/zarr.json", "p2/radicals/shard_0000_00.zarr/fock_a/c/0"
	scan := withEstimate("scanning", "11/12 calculations")
	for name, c := range map[string]struct {
		files      remotetest.Files
		held, want string
		args       []string
	}{
		"select":           {loose, "l.npz", scan, []string{"select", "--where", "nbas > 0"}},
		"a selection":      {loose, "l.npz", scan, []string{"ls", "--where", "nbas > 0"}},
		"index of files":   {loose, "l.npz", scan, []string{"index"}},
		"index of a store": {store, attributes, withEstimate("indexing", "3/4 shards"), []string{"index"}},
		"info":             {loose, "l.npz", withEstimate("describing", "11/12 calculations"), []string{"info"}},
		"plan of a pack":   {loose, "l.npz", withEstimate("planning", "11/12 calculations"), []string{"pack", "--dry-run"}},
		"pack":             {store, matrices, withEstimate("packing", `[\d.]+ KiB/[\d.]+ [KM]iB`), []string{"pack", "--to", t.TempDir()}},
		"export":           {store, matrices, withEstimate("exporting", `\d+/\d+ items`), []string{"export", "--to", t.TempDir()}},
		"dry run":          {store, "p2/radicals/shard_0000_00.zarr/atom_f8/c/0/0", withEstimate("measuring", `\d+/\d+ items`), []string{"export", "--dry-run", "--tier=p2"}},
		"verify":           {store, matrices, withEstimate("verifying", `\d+/\d+ items`), []string{"verify", "--physics"}},
		"verify of a pack": {remotetest.ReadFiles(t, packed), matrices, withEstimate("checking checksums", "1/2 shards"), []string{"verify"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := remotetest.NewHub(t, c.files)
			newUser(t, hub.Server).wantBar(c.want, holdBack(hub.Server, c.held), append(slices.Clip(c.args), hub.URL)...)
		})
	}
	t.Run("mount", func(t *testing.T) {
		t.Parallel()
		hub := remotetest.NewHub(t, loose)
		newUser(t, hub.Server).wantBar(scan, holdBack(hub.Server, "l.npz"), "mount", "--where", "nbas > 0", hub.URL, mountpoint(t))
	})
}

func TestNoProgressIsWrittenToAPipe(t *testing.T) {
	t.Parallel()
	// Both commands wait for the same file, so the one that starts first has also
	// run long enough for a bar by the time that the other shows one.
	hub := remotetest.NewHub(t, remotetest.ReadFiles(t, sample("store")))
	release := holdBack(hub.Server, "p2/radicals/shard_0000_00.zarr/zarr.json")
	var stderr strings.Builder
	piped := command(t, executable, "index", hub.URL)
	piped.Env, piped.Stderr = newUser(t, hub.Server).env, &stderr
	noError(t, piped.Start())
	newUser(t, hub.Server).wantBar(`(?s)indexing.*indexing.*indexing`, release, "index", hub.URL)
	if err := piped.Wait(); err != nil || stderr.Len() > 0 {
		t.Errorf("got %v, and %q on stderr", err, &stderr)
	}
}
