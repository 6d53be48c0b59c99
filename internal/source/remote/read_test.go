package remote_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

const page = remote.PageSize

func TestAnyReadsGiveTheFilesBytes(t *testing.T) {
	want := noise(40*page+123, 1)
	server := remotetest.NewHub(t, files{"f": want}).Server
	rapid.Check(t, func(r *rapid.T) {
		opts := options{memory: rapid.SampledFrom([]int64{1, 4 * page, 64 << 20}).Draw(r, "memory")}
		if rapid.IntRange(0, 3).Draw(r, "disk") == 0 {
			opts.disk = t.TempDir()
		}
		c := connect(t, server, opts)
		defer c.Files.CloseIdle()
		file := c.open(t, "f")
		type read struct{ off, width, stride, count int }
		reads := rapid.SliceOfN(rapid.Custom(func(r *rapid.T) read {
			return read{rapid.IntRange(0, 16*page).Draw(r, "off"), rapid.IntRange(1, 3*page).Draw(r, "width"), rapid.IntRange(0, 7*page).Draw(r, "stride"), rapid.IntRange(1, 4).Draw(r, "count")}
		}), 1, 6).Draw(r, "reads")
		err := parallel.For(len(reads), len(reads), func(i int) error {
			k := reads[i]
			file.Announce(int64(k.stride), int64(k.off))
			got := make([]byte, k.width*k.count)
			err := file.ReadStrided(got, int64(k.off), k.width, int64(k.stride))
			for n := 0; n < k.count && err == nil; n++ {
				if !bytes.Equal(got[n*k.width:][:k.width], want[k.off+n*k.stride:][:k.width]) {
					err = errors.New("wrong bytes")
				}
			}
			return err
		})
		if err != nil {
			r.Fatal(err)
		}
	})
}

func TestNeighbouringRangesShareARequest(t *testing.T) {
	server := remotetest.NewS3(t, files{"f": noise(64*page, 1)})
	file := connect(t, server, options{}).open(t, "f")
	must(t, file.ReadStrided(make([]byte, 40), 5, 10, 3*page))
	must(t, file.ReadStrided(make([]byte, 20), 20*page, 10, 4*page))
	got := slices.Sorted(slices.Values(ranges(server.TakeRequests())))
	if want := []string{"bytes=0-1310719", "bytes=2621440-2752511", "bytes=3145728-3276799"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// together holds requests back until n are waiting, which they never are if
// they are sent one after the other.
func together(t *testing.T, n int) remotetest.Hook {
	var (
		mu      sync.Mutex
		arrived int
		all     = make(chan struct{})
	)
	return onRanges(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		arrived++
		if arrived == n {
			close(all)
		}
		mu.Unlock()
		select {
		case <-all:
		case <-time.After(time.Second): // on the fake clock, only once all else is blocked
			t.Errorf("fewer than %d requests were in flight", n)
		}
		next.ServeHTTP(w, r)
	})
}

func TestTheRequestsOfALargeReadGoOutTogether(t *testing.T) {
	remotetest.OnFakeClock(t, func(t *testing.T) {
		want := noise(128*page, 1)
		server := remotetest.NewS3(t, files{"f": want})
		server.Intercept(together(t, 8))
		connect(t, server, options{}).wantFile(t, "f", want)
	})
}

func TestReadersOfOnePageShareItsRequest(t *testing.T) {
	want := noise(3*page, 1)
	server := remotetest.NewHub(t, files{"f": want, "copy/of/f": want}).Server
	c := connect(t, server, options{})
	must(t, parallel.For(32, 32, func(i int) error {
		file, err := c.root.OpenAt([]string{"f", "copy/of/f"}[i%2])
		if err == nil {
			_, err = file.ReadAt(make([]byte, 100), page+int64(i))
		}
		return err
	}))
	if sent := server.TakeRequests(); remotetest.Count(sent, remotetest.Resolves) != 1 || len(ranges(sent)) != 1 {
		t.Errorf("equal files took %d resolves and the ranges %q", remotetest.Count(sent, remotetest.Resolves), ranges(sent))
	}
}

func TestASequentialReaderIsReadAheadOf(t *testing.T) {
	const size = 256 * page
	server := remotetest.NewS3(t, files{"f": noise(size, 1)})
	c := connect(t, server, options{})
	_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, io.NewSectionReader(c.open(t, "f"), 0, size/2), make([]byte, page/2))
	must(t, err)
	if requests, fetched := len(ranges(server.TakeRequests())), c.Connection.Traffic().Bytes; requests > 32 || fetched > size/4*3+2*page {
		t.Errorf("128 pages took %d requests and %d pages", requests, fetched/page)
	}
}

func TestAnnouncementsStayWithinTheBudget(t *testing.T) {
	server := remotetest.NewS3(t, files{"f": noise(64*page, 1)})
	c := connect(t, server, options{memory: 16 * page})
	file := c.open(t, "f")
	file.Announce(0, file.Size())
	_, err := file.ReadAt(make([]byte, 1), 4*page-1)
	if got := ranges(server.TakeRequests()); err != nil || !slices.Equal(got, []string{"bytes=0-524287"}) {
		t.Errorf("got %v and the ranges %q, want a quarter of the memory", err, got)
	}
}

func TestALaterRunReadsFromTheDisk(t *testing.T) {
	want := noise(5*page, 1)
	eachServer(t, files{"f": want}, func(t *testing.T, server *remotetest.Server) {
		opts := options{disk: t.TempDir()}
		connect(t, server, opts).wantFile(t, "f", want)
		later := connect(t, server, opts)
		later.open(t, "f")
		server.TakeRequests()
		later.wantFile(t, "f", want)
		if sent := server.TakeRequests(); len(sent) > 0 || later.Connection.Traffic().FromDisk < 4*page {
			t.Errorf("got %d requests, and %+v", len(sent), later.Connection.Traffic())
		}

		must(t, filepath.WalkDir(opts.disk, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(path)
			wantWords(t, path+string(data))
			data[len(data)/2] ^= 1
			return errors.Join(err, os.WriteFile(path, data, 0))
		}))
		connect(t, server, opts).wantFile(t, "f", want)

		changed := noise(len(want), 2)
		must(t, server.Write("f", changed))
		connect(t, server, opts).wantFile(t, "f", changed)
	})
}

func TestAReaderKeepsToOneVersion(t *testing.T) {
	old := noise(4*page, 1)
	for name, changed := range map[string][]byte{"same size": noise(len(old), 2), "shorter": old[:page+1], "removed": nil} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, files{"f": old, "other": nil}, func(t *testing.T, server *remotetest.Server) {
				c := connect(t, server, options{})
				file := c.open(t, "f")
				must(t, server.Write("f", changed))
				got, err := file.ReadAll(1 << 30)
				want := source.ErrStale
				if changed == nil {
					want = source.ErrUnavailable // it may be back in a moment
				}
				if isHub := c.Path == "hf://datasets/lab/data"; isHub && !bytes.Equal(got, old) || !isHub && !errors.Is(err, want) {
					t.Errorf("got %v", err)
				}
				c.root = c.Files.Renewed().Root()
				if got, err := c.read("f"); !bytes.Equal(got, changed) || errors.Is(err, fs.ErrNotExist) != (changed == nil) {
					t.Errorf("after a refresh: got %d bytes, and %v", len(got), err)
				}
			})
		})
	}
}

// This is what keeps the files of a shard that was written again from being mixed.
func TestASecondStatAsksOnlyAfterALaterListing(t *testing.T) {
	content := files{"a/marker": []byte("one"), "b/data": []byte("old")}
	for _, name := range manyNames("a0/", 1000) { // b/ is not on the first page
		content[name] = nil
	}
	server := remotetest.NewS3(t, content)
	c := connect(t, server, options{})
	marker := c.root.Join("a/marker")
	for range 3 {
		_, err := marker.Stat()
		must(t, err)
	}
	if asked := ranges(server.TakeRequests()); len(asked) > 1 {
		t.Errorf("three stats took %q", asked)
	}
	must(t, errors.Join(server.Write("a/marker", []byte("two")), server.Write("b/data", []byte("new"))))
	c.wantFile(t, "b/data", []byte("new"))
	if _, err := marker.Stat(); !errors.Is(err, source.ErrStale) {
		t.Errorf("got %v", err)
	}
}
