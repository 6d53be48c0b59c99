package e2e

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const toyLayer = "acts/toy/0.npy"

func TestMountRefusals(t *testing.T) {
	t.Parallel()
	point, cache, taken := mountpoint(t), copySample(t, "acts"), mount(t, sample("acts"))
	link := filepath.Join(t.TempDir(), "link")
	noError(t, os.Symlink(filepath.Join(cache, "toy"), link))
	for _, c := range []struct {
		args   []string
		status int
		words  string
	}{
		{[]string{"mount", point}, 2, "MOUNTPOINT"},
		{[]string{"mount", cache, point, "--cache-size", "lots"}, 2, "cache-size"},
		{[]string{"mount", "/no/such/source", point}, 1, "/no/such/source"},
		{[]string{"mount", cache, point + "/missing"}, 1, "mkdir"},
		{[]string{"mount", cache, executable}, 1, "not a directory"},
		{[]string{"mount", cache, link}, 1, "overlaps"},
		{[]string{"mount", cache, filepath.Dir(cache)}, 1, "overlaps"},
		{[]string{"mount", cache, taken}, 1, "already mounted"},
		{[]string{"mount", cache, "/dev/fd/1"}, 1, "/dev/fuse"},
		{[]string{"mount", cache, point, "--log", "/no/such/log"}, 1, "/no/such/log"},
		{[]string{"mount", cache, point, "--metrics", "127.0.0.1:99999"}, 1, "--metrics"},
		{[]string{"unmount", point}, 1, "not mounted"},
		{[]string{"status", point}, 1, "not mounted"},
		{[]string{"refresh", point}, 1, "not mounted"},
		{[]string{"refresh"}, 2, "MOUNTPOINT"},
	} {
		shardfs(t, c.args...).failed(t, c.status, c.words)
	}
	if isMounted(t, point) {
		t.Error("a refused mount was left behind")
	}
}

func TestDaemonLetsGoOfItsCaller(t *testing.T) {
	t.Parallel()
	point, temp := mountpoint(t), t.TempDir()
	cmd := command(t, "sh", "-c", `echo OH_0_2 | "$0" mount store --ids /dev/fd/3 "$1" 3<&0 4>&1`, executable, point)
	cmd.Dir, cmd.Env = sample(""), []string{"TMPDIR=" + temp}
	finish(t, cmd).succeeded(t)
	shardfs(t, "refresh", point).succeeded(t)
	if entries, err := os.ReadDir(filepath.Join(point, "p2/radicals")); err != nil || len(entries) != 1 {
		t.Errorf("the selection holds %v, %v", entries, err)
	}

	status := statusOf(t, point)
	proc := fmt.Sprintf("/proc/%d/", status.PID)
	cwd, _ := os.Readlink(proc + "cwd")
	if ps := string(contentOf(t, proc+"comm")) + string(contentOf(t, proc+"cmdline")); cwd != "/" || !strings.HasPrefix(ps, "shardfs\n") || !strings.Contains(ps, point) {
		t.Errorf("the daemon is in %s, and shows as %q", cwd, ps)
	}
	if info, err := os.Stat(status.Log); err != nil || info.Mode() != 0o600 || filepath.Dir(status.Log) != temp {
		t.Errorf("the log %s: %v, %v", status.Log, info, err)
	}
	if all := shardfs(t, "status").stdout; !strings.Contains(all, point) || !strings.Contains(all, status.Log) {
		t.Errorf("status lists:\n%s", all)
	}
	shardfs(t, "unmount", point).succeeded(t)
	eventually(t, "the daemon has ended", func() bool { return hasEnded(status.PID) })
}

func TestOnlyALogWithProblemsIsKept(t *testing.T) {
	t.Parallel()
	for _, halfWritten := range []bool{false, true} {
		point, cache := mountpoint(t), copySample(t, "acts")
		if halfWritten {
			noError(t, os.Remove(filepath.Join(cache, "toy/sentiment/train/meta.json")))
		}
		cmd := command(t, executable, "mount", "--lenient", cache, point)
		cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
		if r := finish(t, cmd); r.status != 0 || r.stdout != "" || strings.Contains(r.stderr, "sentiment/train") != halfWritten {
			t.Errorf("half-written %v: %+v", halfWritten, r)
		}
		status := statusOf(t, point)
		shardfs(t, "unmount", point).succeeded(t)
		eventually(t, "the daemon has ended", func() bool { return hasEnded(status.PID) })
		if _, err := os.Stat(status.Log); errors.Is(err, fs.ErrNotExist) == halfWritten {
			t.Errorf("half-written %v: the log: %v", halfWritten, err)
		}
	}
}

func TestStopSignalsUnmountLazily(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT} {
		point := mount(t, sample("acts"))
		pid, file := statusOf(t, point).PID, holdOpen(t, filepath.Join(point, toyLayer))
		shardfs(t, "unmount", point).failed(t, 1, "in use", "--lazy")
		noError(t, syscall.Kill(pid, sig))
		eventually(t, "it is unmounted", func() bool { return !isMounted(t, point) })
		if data, err := io.ReadAll(file); err != nil || len(data) == 0 {
			t.Errorf("after %v an open file gives %d bytes, %v", sig, len(data), err)
		}
		if sig == syscall.SIGINT {
			noError(t, syscall.Kill(pid, sig))
		} else {
			noError(t, file.Close())
		}
		eventually(t, "the daemon has ended", func() bool { return hasEnded(pid) })
	}
}

func TestOldDaemonLeavesANewMountAlone(t *testing.T) {
	t.Parallel()
	point := mount(t, sample("acts"))
	old, log := statusOf(t, point), filepath.Join(t.TempDir(), "log")
	holdOpen(t, filepath.Join(point, toyLayer))
	shardfs(t, "unmount", "--lazy", point).succeeded(t)
	shardfs(t, "mount", "--log", log, sample("acts"), point).succeeded(t)
	noError(t, syscall.Kill(old.PID, syscall.SIGTERM))
	eventually(t, "it has taken the signal", func() bool { return strings.Contains(string(contentOf(t, old.Log)), "stopping") })
	contentOf(t, filepath.Join(point, toyLayer))
}

func TestKilledDaemonUnderLoad(t *testing.T) {
	t.Parallel()
	shard := newBigShard(0)
	onBothIOPaths(t, func(t *testing.T, flag string) {
		cache := shard.write(t, t.TempDir())
		point := mount(t, flag, cache)
		path, pid := filepath.Join(point, bigLayer), statusOf(t, point).PID
		var started, ended sync.WaitGroup
		for range 8 {
			started.Add(1)
			ended.Go(func() {
				for start := sync.OnceFunc(started.Done); ; {
					data, err := os.ReadFile(path)
					start()
					if err != nil {
						return
					}
					if !shard.matches(data) {
						t.Error("a reader got wrong bytes")
					}
				}
			})
		}
		started.Wait()
		noError(t, syscall.Kill(pid, syscall.SIGKILL))
		ended.Wait()

		shardfs(t, "status", point).failed(t, 1, "died")
		shardfs(t, "mount", "--log", filepath.Join(t.TempDir(), "log"), cache, point+"/").succeeded(t)
		if !shard.matches(contentOf(t, path)) {
			t.Error("the next mount gives wrong bytes")
		}
		shardfs(t, "unmount", point).succeeded(t)
		if isMounted(t, point) {
			t.Error("the dead mount is still there")
		}
	})
}

func TestForegroundTellsSystemd(t *testing.T) {
	t.Parallel()
	point, address := mountpoint(t), filepath.Join(t.TempDir(), "n")
	socket, err := net.ListenPacket("unixgram", address)
	noError(t, err)
	defer func() { noError(t, socket.Close()) }()
	cmd := command(t, executable, "mount", sample("acts"), point, "-f")
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+address)
	server := converse(t, cmd)

	message := make([]byte, 100)
	noError(t, socket.SetDeadline(time.Now().Add(patience)))
	if n, _, err := socket.ReadFrom(message); string(message[:n]) != "READY=1" {
		t.Fatalf("got %q, %v", message[:n], err)
	}
	contentOf(t, filepath.Join(point, toyLayer))
	noError(t, server.Process.Signal(syscall.SIGTERM))
	if status := server.status(); status != 0 || isMounted(t, point) {
		t.Errorf("exit status %d, mounted: %v", status, isMounted(t, point))
	}
}

func TestForegroundOutlivesAStaleNotifySocket(t *testing.T) {
	t.Parallel()
	point, log := mountpoint(t), filepath.Join(t.TempDir(), "log")
	cmd := command(t, executable, "mount", sample("acts"), point, "-f", "--log", log)
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+filepath.Join(t.TempDir(), "gone"))
	server := converse(t, cmd)
	eventually(t, "it is ready", func() bool { text, _ := os.ReadFile(log); return strings.Contains(string(text), "mounted") })
	contentOf(t, filepath.Join(point, toyLayer))
	shardfs(t, "unmount", point).succeeded(t)
	if status := server.status(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

// scrape returns the metrics of a mount by name.
func scrape(t testing.TB, point string) map[string]float64 {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get("http://" + statusOf(t, point).Metrics + "/metrics")
	noError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	noError(t, err)
	metrics := make(map[string]float64)
	for line := range strings.Lines(string(text)) {
		var (
			name  string
			value float64
		)
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			metrics[name] = value
		}
	}
	return metrics
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	point := mount(t, "--metrics", "127.0.0.1:0", "--cache-size", "64MiB", sample("acts"))
	size := len(contentOf(t, filepath.Join(point, toyLayer)))
	if m := scrape(t, point); m["shardfs_served_bytes_total"] != float64(size) || m["shardfs_cache_capacity_bytes"] != 64<<20 {
		t.Errorf("after reading %d bytes: %v", size, m)
	}
}

func TestMountTakesOverADescriptor(t *testing.T) {
	t.Parallel()
	point := mountpoint(t)
	needRoot(t)
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	noError(t, err)
	defer device.Close()
	// As Apptainer does it: writable, and of plain type "fuse".
	noError(t, syscall.Mount("fuse", point, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device.Fd())))
	defer func() { noError(t, syscall.Unmount(point, syscall.MNT_DETACH)) }()
	cmd := command(t, executable, "mount", sample("acts"), "/dev/fd/3")
	cmd.ExtraFiles = []*os.File{device}
	finish(t, cmd).succeeded(t)
	contentOf(t, filepath.Join(point, toyLayer))
	checkReadOnly(t, point)
	if status := statusOf(t, point); status.Mountpoint != point {
		t.Errorf("status names %s", status.Mountpoint)
	}
}
