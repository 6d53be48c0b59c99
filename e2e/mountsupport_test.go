package e2e

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// noError stops the test at an error.
func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contentOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	noError(t, err)
	return data
}

// holdOpen opens a file until it is closed or the test ends.
func holdOpen(t testing.TB, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	noError(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// mountedFor reports whether process pid sees a shardfs at point.
func mountedFor(t testing.TB, pid int, point string) bool {
	for line := range strings.Lines(string(contentOf(t, fmt.Sprintf("/proc/%d/mountinfo", pid)))) {
		if strings.Contains(line, " "+point+" ") && strings.Contains(line, " fuse.shardfs ") {
			return true
		}
	}
	return false
}

func isMounted(t testing.TB, point string) bool { return mountedFor(t, os.Getpid(), point) }

// hasEnded counts a zombie as ended, since not every init collects them.
func hasEnded(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return err != nil || bytes.Contains(stat, []byte(") Z ")) && len(threads) <= 1
}

// A conversation is a running program that the test talks to by lines.
type conversation struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

func converse(t testing.TB, cmd *exec.Cmd) *conversation {
	t.Helper()
	in, err := cmd.StdinPipe()
	noError(t, err)
	out, err := cmd.StdoutPipe()
	noError(t, err)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Setpgid: true}
	noError(t, cmd.Start())
	c := &conversation{cmd, in, bufio.NewScanner(out)}
	t.Cleanup(func() { in.Close(); c.status() })
	return c
}

func (c *conversation) expect(t testing.TB, want string) {
	t.Helper()
	if !c.out.Scan() || c.out.Text() != want {
		t.Fatalf("the program said %q, want %q", c.out.Text(), want)
	}
}

func (c *conversation) status() int {
	_ = c.Wait()
	return c.ProcessState.ExitCode()
}

// A bigShard is one version of an activation shard whose layer files are large
// enough for direct I/O and readahead. Each version has its own size and bytes.
type bigShard struct {
	examples int
	stored   []byte // float16
	layer    []byte // what layer 0 must hold after its header, as float32
}

const (
	bigDir    = "big/data/train"
	bigLayer  = "acts/" + bigDir + "/0.npy"
	bigHidden = 1024
	npyHeader = 128
)

func newBigShard(version int) *bigShard {
	s, random := &bigShard{examples: 700 + version}, rand.New(rand.NewPCG(uint64(version), 0))
	for range s.examples * bigHidden {
		fraction := random.IntN(1024)
		s.stored = binary.LittleEndian.AppendUint16(s.stored, uint16(0x3C00|fraction))
		s.layer = binary.LittleEndian.AppendUint32(s.layer, math.Float32bits(1+float32(fraction)/1024))
	}
	return s
}

// matches reports whether file is the layer file of this version.
func (s *bigShard) matches(file []byte) bool {
	return len(file) > npyHeader && bytes.Equal(file[npyHeader:], s.layer)
}

// write overwrites the shard in place, as np.save does, and returns the cache.
func (s *bigShard) write(t testing.TB, cache string) string {
	t.Helper()
	dir := filepath.Join(cache, bigDir)
	noError(t, os.MkdirAll(dir, 0o755))
	save := func(name, descr, shape string, data []byte) {
		dict := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, shape)
		noError(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "\x93NUMPY\x01\x00\x76\x00%-117s\n%s", dict, data), 0o644))
	}
	save("acts.npy", "<f2", fmt.Sprintf("(%d, 1, %d)", s.examples, bigHidden), s.stored)
	save("ids.npy", "<i8", fmt.Sprintf("(%d,)", s.examples), make([]byte, 8*s.examples))
	save("labels.npy", "<i8", fmt.Sprintf("(%d,)", s.examples), make([]byte, 8*s.examples))
	const meta = `{"model": "big", "dataset": "data", "distribution": "train", "pooling": "mean", "n": %d, "n_layers": 1, "hidden": %d, "dtype": "float16"}`
	noError(t, os.WriteFile(filepath.Join(dir, "meta.json"), fmt.Appendf(nil, meta, s.examples, bigHidden), 0o644))
	return cache
}

// onBothIOPaths runs a test with the flags for direct I/O and for the page cache.
func onBothIOPaths(t *testing.T, test func(t *testing.T, flag string)) {
	for _, flag := range []string{"--page-cache=false", "--page-cache"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			test(t, flag)
		})
	}
}
