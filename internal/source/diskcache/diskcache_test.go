package diskcache

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(dir string, limit int64) (*Cache, *strings.Builder) {
	var log strings.Builder
	return Open(dir, limit, slog.New(slog.NewTextHandler(&log, nil))), &log
}

func content(i int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%8d", i), 1+i%7*2000) }

// has fails the test if the entry has other bytes than were put.
func has(t *testing.T, c *Cache, key Key, want []byte) bool {
	got, ok := c.Get(key, nil, 1<<20)
	if ok && !bytes.Equal(got, want) {
		t.Errorf("got %d wrong bytes", len(got))
	}
	return ok
}

// usage returns what du would, and checks that all is private.
func usage(t *testing.T, dir string) (size int64) {
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		size += info.Sys().(*syscall.Stat_t).Blocks * 512
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return nil
	}))
	return size
}

// Each Cache has its own descriptors, and so its own locks, as a process has.
func TestProcessesShareTheLimit(t *testing.T) {
	const limit = 8 << 20
	dir := t.TempDir()
	must(t, parallel.For(4, 4, func(process int) error {
		c, log := open(dir, limit)
		for n := range 400 {
			if i := n + 100*process; !has(t, c, KeyOf(i), content(i)) {
				c.Put(KeyOf(i), content(i))
			}
		}
		if log.Len() > 0 {
			return errors.New(log.String())
		}
		return nil
	}))
	if used := usage(t, dir); used > limit || used < limit/2 {
		t.Errorf("it takes %d bytes of %d", used, limit)
	}
}

func TestTheLeastRecentlyUsedGoesFirst(t *testing.T) {
	c, _ := open(t.TempDir(), 16*(bucketOverhead+3*minCost))
	for i := range byte(4) {
		if i == 3 {
			has(t, c, Key{0, 0}, nil)
		}
		c.Put(Key{0, i}, nil)
		_, path := c.locate(Key{0, i})
		must(t, os.Chtimes(path, time.Time{}, time.Unix(int64(i)*1000, 0)))
	}
	if !has(t, c, Key{0, 0}, nil) || has(t, c, Key{0, 1}, nil) || !has(t, c, Key{0, 3}, nil) {
		t.Error("another was evicted")
	}
}

func TestDamageIsAMissAndIsMended(t *testing.T) {
	key, other, want := Key{0, 1}, Key{0, 2}, content(3)
	for name, damage := range map[string]func(c *Cache, path string) error{
		"cut off by a kill": func(_ *Cache, path string) error { return os.Truncate(path, 1000) },
		"empty":             func(_ *Cache, path string) error { return os.Truncate(path, 0) },
		"grown":             func(_ *Cache, path string) error { return os.Truncate(path, 100_000) },
		"zeroed by a crash": func(_ *Cache, path string) error { return os.WriteFile(path, make([]byte, len(want)+checksumSize), 0) },
		"another's": func(c *Cache, path string) error {
			c.Put(other, content(10))
			_, from := c.locate(other)
			return os.Rename(from, path)
		},
		"all deleted": func(c *Cache, _ string) error { return os.RemoveAll(c.dir) },
	} {
		c, log := open(t.TempDir(), 1<<30)
		c.Put(key, want)
		_, path := c.locate(key)
		must(t, damage(c, path))
		missed := !has(t, c, key, want)
		c.Put(key, want)
		if !missed || !has(t, c, key, want) || log.Len() > 0 {
			t.Errorf("%s: it was not noticed, or not mended: %s", name, log)
		}
	}
}

func TestADamagedTallyIsCountedAgain(t *testing.T) {
	const limit = 4 << 20
	dir := t.TempDir()
	c, _ := open(dir, limit)
	for i := range 300 {
		c.Put(KeyOf(i), content(i))
		b, _ := c.locate(KeyOf(i))
		must(t, os.WriteFile(filepath.Join(b.dir, tallyName), make([]byte, 16), 0))
	}
	if used := usage(t, dir); used > limit {
		t.Errorf("it takes %d bytes", used)
	}
}

func TestASuspendedWriterHoldsNobodyUp(t *testing.T) {
	c, _ := open(t.TempDir(), 1<<30)
	c.Put(Key{0, 1}, nil)
	tally, err := os.Open(filepath.Join(c.buckets[0].dir, tallyName))
	must(t, err)
	must(t, unix.Flock(int(tally.Fd()), unix.LOCK_EX))
	c.Put(Key{0, 2}, nil)
	must(t, tally.Close())
	c.Put(Key{0, 3}, nil)
	if has(t, c, Key{0, 2}, nil) || !has(t, c, Key{0, 3}, nil) {
		t.Error("the lock was not heeded, or not taken once it was free")
	}
}

func TestAnUnusableFolderCostsOneWarning(t *testing.T) {
	for name, spoil := range map[string]func(cache string) error{
		"a link": func(cache string) error { return errors.Join(os.Remove(cache), os.Symlink(t.TempDir(), cache)) },
		"a file": func(cache string) error { return errors.Join(os.Remove(cache), os.WriteFile(cache, nil, 0o600)) },
		"unwritable": func(cache string) error {
			return os.WriteFile(filepath.Join(cache, "0"), nil, 0o600) // even for root
		},
	} {
		dir := t.TempDir()
		first, _ := open(dir, 1<<30)
		must(t, spoil(first.dir))
		c, log := open(dir, 1<<30)
		for i := range byte(3) {
			c.Put(Key{0, i}, nil)
			if has(t, c, Key{0, i}, nil) {
				t.Errorf("%s: it was used", name)
			}
		}
		if strings.Count(log.String(), "SHARDFS_CACHE_DIR") != 1 {
			t.Errorf("%s: got the log %q", name, log)
		}
	}
}

func BenchmarkPut(b *testing.B) {
	c, _ := open(b.TempDir(), 256<<20)
	page := make([]byte, 128<<10)
	b.SetBytes(int64(len(page)))
	for i := 0; b.Loop(); i++ {
		c.Put(KeyOf(i), page)
	}
}
