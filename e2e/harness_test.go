// Package e2e tests the real binary through real mounts.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// patience bounds every wait, so that a hang fails one test rather than all.
var patience time.Duration

var prebuilt = flag.String("binary", "", "test this shardfs rather than building one")

// executable is the path of shardfs, which any user may run.
var executable string

func TestMain(m *testing.M) {
	flag.DurationVar(&patience, "patience", time.Minute, "how long to wait for anything before failing")
	flag.Parse()
	remotetest.ClearEnvironment()
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "shardfs-e2e-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	executable = filepath.Join(dir, "shardfs")
	if output, err := buildCommand().CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building shardfs: %w\n%s", err, output)
	}
	// A race ends a daemon at once, which no test can overlook.
	err = errors.Join(os.Chmod(dir, 0o755), os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"),
		os.Setenv("SHARDFS_CACHE_DIR", filepath.Join(dir, "cache")), os.Unsetenv("NOTIFY_SOCKET"))
	if err != nil {
		return 0, err
	}
	// A shell starts background jobs with SIGINT ignored, which children would inherit.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	return m.Run(), nil
}

// buildCommand returns the command that puts shardfs at executable.
func buildCommand() *exec.Cmd {
	if *prebuilt != "" {
		return exec.Command("install", *prebuilt, executable)
	}
	args := []string{"build", "-o", executable}
	if isRaceBuild() {
		args = append(args, "-race")
	}
	return exec.Command("go", append(args, "../cmd/shardfs")...)
}

func isRaceBuild() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

type result struct {
	stdout, stderr string
	status         int
}

// shardfs runs the binary to its end.
func shardfs(t testing.TB, args ...string) result {
	t.Helper()
	return finish(t, command(t, executable, args...))
}

// command prepares a program that is killed if it takes too long.
func command(t testing.TB, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 5 * time.Second // fails a program whose children keep its pipes
	return cmd
}

func finish(t testing.TB, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
			t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// succeeded returns the output of a program that must not have failed.
func (r result) succeeded(t testing.TB) string {
	t.Helper()
	if r.status != 0 {
		t.Fatalf("exit status %d\n%s%s", r.status, r.stdout, r.stderr)
	}
	return r.stdout
}

// failed checks the exit status, and that stderr has each of the words.
func (r result) failed(t testing.TB, status int, words ...string) {
	t.Helper()
	if r.status != status || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(r.stderr, w) }) {
		t.Errorf("got status %d, want %d and %q in:\n%s", r.status, status, words, r.stderr)
	}
}

var fuseProblem = sync.OnceValue(func() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		_, err = exec.LookPath("fusermount3")
	}
	return errors.Join(err, device.Close())
})

// needFUSE skips the test where nothing can be mounted, except under CI.
func needFUSE(t testing.TB) {
	t.Helper()
	err := fuseProblem()
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("FUSE is needed under CI: %v", err)
	}
	// Without -v, go test hides a skip, and the output of a package that passes.
	if terminal, openErr := os.OpenFile("/dev/tty", os.O_WRONLY, 0); openErr == nil {
		_, _ = fmt.Fprintf(terminal, "SKIPPED %s: no FUSE here: %v\n", t.Name(), err)
		terminal.Close()
	}
	t.Skipf("SKIPPED: no FUSE here: %v", err)
}

// mountpoint returns an empty directory that is unmounted when the test ends.
func mountpoint(t testing.TB) string {
	t.Helper()
	needFUSE(t)
	point, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shardfs(t, "unmount", "--lazy", point) })
	return point
}

// mount runs `shardfs mount ARGS... MOUNTPOINT`, and unmounts when the test ends.
func mount(t testing.TB, args ...string) string {
	t.Helper()
	log, point := filepath.Join(t.TempDir(), "log"), mountpoint(t)
	shardfs(t, slices.Concat([]string{"mount", "--log", log}, args, []string{point})...).succeeded(t)
	t.Cleanup(func() {
		text, _ := os.ReadFile(log)
		if t.Failed() || bytes.Contains(text, []byte("internal error")) || bytes.Contains(text, []byte("DATA RACE")) {
			t.Errorf("the daemon's log:\n%s", text)
		}
	})
	return point
}

// A daemonStatus is the part of `status --json` that tests look at.
type daemonStatus struct {
	Mountpoint, Log, Metrics string
	PID, Refreshes           int
	Sources                  []struct{ Path string }
	DirectIO                 bool  `json:"direct_io"`
	BytesServed              int64 `json:"bytes_served"`
	OpenFiles                int   `json:"open_files"`
	RecentErrors             []struct {
		Message string
		Count   int
	} `json:"recent_errors"`
}

func statusOf(t testing.TB, mountpoint string) (status daemonStatus) {
	t.Helper()
	if err := json.Unmarshal([]byte(shardfs(t, "status", "--json", mountpoint).succeeded(t)), &status); err != nil {
		t.Fatal(err)
	}
	return status
}

// daemonLog returns all that the daemon of a mount has logged so far.
func daemonLog(t testing.TB, mountpoint string) string {
	t.Helper()
	text, err := os.ReadFile(statusOf(t, mountpoint).Log)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// sample returns the absolute path of name in the repository's testdata.
func sample(name string) string {
	path, err := filepath.Abs(filepath.Join("..", "testdata", name))
	if err != nil {
		panic(err)
	}
	return path
}

// copySample returns a copy of a sample, file or folder, that the test may change.
func copySample(t testing.TB, name string) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), filepath.Base(name))
	finish(t, command(t, "cp", "-R", sample(name), copied)).succeeded(t)
	return copied
}
