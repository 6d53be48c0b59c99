package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

// A served is a running `shardfs serve`.
type served struct {
	*conversation
	socket string
	client *http.Client
}

func serve(t *testing.T, args ...string) served {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "s")
	process := converse(t, command(t, executable, slices.Concat([]string{"serve", "--socket", socket}, args)...))
	t.Cleanup(func() { _ = process.Process.Kill() })
	eventually(t, "the socket is there", func() bool { _, err := os.Lstat(socket); return err == nil })
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	return served{process, socket, &http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// copy writes the body of any status to w.
func (s served) copy(w io.Writer, path string) (*http.Response, error) {
	response, err := s.client.Get((&url.URL{Scheme: "http", Host: "localhost", Path: path}).String())
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	_, err = io.Copy(w, response.Body)
	return response, err
}

func (s served) get(t *testing.T, status int, path string) (body []byte, etag string) {
	t.Helper()
	var got bytes.Buffer
	response, err := s.copy(&got, path)
	noError(t, err)
	if response.StatusCode != status {
		t.Fatalf("%s: got status %d, want %d: %.200q", path, response.StatusCode, status, &got)
	}
	return got.Bytes(), response.Header.Get("ETag")
}

func TestServeGivesTheTreeOfAMount(t *testing.T) {
	t.Parallel()
	args := []string{"--with", "e3nn", "--batch-size", "2", "--where", "is_uhf", sample("store"), sample("acts"), sample("training.zarr")}
	point, s := mount(t, args...), serve(t, args...)
	noError(t, filepath.WalkDir(point, func(path string, entry os.DirEntry, err error) error {
		noError(t, err)
		inTree := strings.TrimPrefix(path, point)
		if !entry.IsDir() {
			if got, etag := s.get(t, 200, inTree); !bytes.Equal(got, contentOf(t, path)) || etag == "" {
				t.Errorf("%s differs, or has no ETag", inTree)
			}
			return nil
		}
		var names []string
		listing, _ := s.get(t, 200, inTree+"/")
		noError(t, json.Unmarshal(listing, &names))
		entries, err := os.ReadDir(path)
		if len(names) != len(entries) {
			t.Errorf("%s lists %q, and the mount %v", inTree, names, entries)
		}
		return err
	}))
	shardfs(t, "serve", "--socket", s.socket, sample("store")).failed(t, 1, "another server is listening")
	shardfs(t, "serve", sample("store")).failed(t, 2, "--socket")

	noError(t, s.Process.Signal(syscall.SIGTERM))
	if status := s.status(); status != 0 {
		t.Errorf("SIGTERM gives the status %d", status)
	}
	noError(t, os.Remove(filepath.Dir(s.socket))) // which shows that the socket is gone
}

func TestAnETagFollowsTheSource(t *testing.T) {
	t.Parallel()
	source := newBigShard(0).write(t, t.TempDir())
	s := serve(t, source)
	_, before := s.get(t, 200, bigLayer)
	if _, elsewhere := serve(t, source).get(t, 200, bigLayer); elsewhere != before {
		t.Errorf("one content has the ETags %s and %s", before, elsewhere)
	}
	changed := newBigShard(0)
	changed.stored[0]++
	changed.write(t, source)
	noError(t, s.Process.Signal(syscall.SIGHUP))
	eventually(t, "the ETag is another", func() bool {
		response, err := s.copy(io.Discard, bigLayer)
		return err == nil && response.StatusCode == 200 && response.Header.Get("ETag") != before
	})
}

func TestServeNamesALostFile(t *testing.T) {
	t.Parallel()
	store := copySample(t, "store")
	noError(t, os.RemoveAll(filepath.Join(store, damagedShard, "fock_a/c")))
	if text, _ := serve(t, store).get(t, 500, "p2/radicals/OH_0_2/fock_a.npy"); !bytes.Contains(text, []byte(damagedShard)) {
		t.Errorf("the cause is %q", text)
	}
}

func TestServeKeepsItsMemoryWith64Clients(t *testing.T) {
	if isRaceBuild() {
		t.Skip("the race detector multiplies the memory")
	}
	t.Parallel()
	const clients, nbas, cacheMiB = 64, 1032, 32 // the matrices take 520 MiB together
	store, calcs := t.TempDir(), storetest.Calcs("c", clients, nbas)
	storetest.Shard{Calcs: calcs, FockChunk: 1 << 16}.Write(t, store+"/p2/d/s.zarr")
	s := serve(t, "--cache-size", fmt.Sprint(cacheMiB, "MiB"), store)
	var readers sync.WaitGroup
	for _, calc := range calcs {
		readers.Go(func() {
			response, err := s.copy(io.Discard, "p2/d/"+calc.ID+"/fock_a.npy")
			if err != nil || response.ContentLength != npyHeader+8*nbas*nbas {
				t.Errorf("%s: got %v and %v", calc.ID, response, err)
			}
		})
	}
	readers.Wait()
	status := contentOf(t, fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	peakKiB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	noError(t, err)
	t.Logf("the server took at most %d MiB", peakKiB>>10)
	if peakKiB>>10 > cacheMiB+256 {
		t.Error("that is more than the cache and 256 MiB")
	}
}

func TestAFileIsNotServedWithinTheSecondOfItsWrite(t *testing.T) {
	t.Parallel()
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	file := copySample(t, "published/qh9.db")
	written := time.Now()
	noError(t, os.Chtimes(file, written, written))
	serve(t, file).get(t, http.StatusOK, "/p2/qh9/0/coords.npy")
	if time.Now().Unix() == written.Unix() {
		t.Error("a rewrite could now keep the size and the whole second of what was served")
	}
}
