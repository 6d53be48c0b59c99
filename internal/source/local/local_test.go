package local_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	for _, descriptors := range []int{0, 2, 64} {
		t.Run(fmt.Sprint(descriptors, " descriptors"), func(t *testing.T) {
			sourcetest.Conformance(t, func(t *testing.T, files map[string][]byte) sourcetest.Storage {
				dir := t.TempDir()
				write := func(name string, data []byte) error {
					path := filepath.Join(dir, name)
					if data == nil {
						return os.Remove(path)
					}
					return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
				}
				for name, data := range files {
					must(t, write(name, data))
				}
				return sourcetest.Storage{Backend: local.New(dir, descriptors), Write: write}
			})
		})
	}
}

// descriptorsIn returns the process's descriptors that are in a folder.
func descriptorsIn(dir string) (fds []int) {
	for fd := range 256 {
		if target, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); err == nil && strings.HasPrefix(target, dir) {
			fds = append(fds, fd)
		}
	}
	return fds
}

func TestDescriptorsInUseStayUnderTheCap(t *testing.T) {
	const limit, files = 3, 20
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for i := range files {
		must(t, os.WriteFile(fmt.Sprint(dir, "/", i), make([]byte, 1<<20+i), 0o644))
	}
	root := source.New(t.Context(), local.New(dir, limit), cache.New(0)).Root()
	defer root.Source().CloseIdle()
	// The kernel hands out the lowest free number, so this limit leaves a few
	// descriptors for the runtime, and far too few for one in each reader.
	free, err := unix.Dup(0)
	must(t, errors.Join(err, unix.Close(free)))
	var before unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &before))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(free + limit + 4), Max: before.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &before)) }()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(64))

	must(t, parallel.For(600, 64, func(n int) error {
		data, _, err := root.Join(fmt.Sprint(n % files)).ReadFile(2 << 20)
		if _, listErr := root.List(); err == nil && len(data) != 1<<20+n%files || listErr != nil {
			return fmt.Errorf("got %d bytes, and %w", len(data), listErr)
		}
		return err
	}))
	if open := descriptorsIn(dir); len(open) > limit {
		t.Errorf("%d descriptors are open", len(open))
	}
}

func create(t *testing.T, content string) *source.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	file, err := sourcetest.Open(t, path, 0).Open()
	must(t, err)
	return file
}

func TestAReadGivesItsOwnVersionOrNothing(t *testing.T) {
	overwrite := func(path string) error { return os.WriteFile(path, []byte("new"), 0o644) }
	replace := func(path string) error { // as `rsync -t` does
		info, err := os.Stat(path)
		return errors.Join(err, overwrite(path+"2"), os.Chtimes(path+"2", time.Time{}, info.ModTime()), os.Rename(path+"2", path))
	}
	chmod := func(path string) error { return os.Chmod(path, 0o400) }
	for name, c := range map[string]struct {
		change        func(string) error
		evicted, want bool
	}{
		"overwritten":          {overwrite, false, false},
		"replaced":             {replace, false, true},
		"replaced and evicted": {replace, true, false},
		"removed and evicted":  {os.Remove, true, false},
		"chmod and evicted":    {chmod, true, true},
	} {
		f := create(t, "old")
		must(t, c.change(f.Name()))
		if c.evicted {
			f.CloseIdle()
		}
		data, err := f.ReadAll(10)
		if c.want && (err != nil || string(data) != "old") || !c.want && !errors.Is(err, source.ErrStale) {
			t.Errorf("%s: got %q, %v", name, data, err)
		}
	}
}

func TestARenumberedFileHasNotChanged(t *testing.T) {
	then, later := time.Unix(100, 0), time.Unix(101, 0)
	version := source.FileVersion(5, then, then, 7)
	if err := version.Check(source.FileVersion(5, then, then, 8)); err != nil {
		t.Error(err)
	}
	for _, other := range []source.Version{{}, source.FileVersion(5, then, later, 8), source.FileVersion(5, later, then, 7), source.FileVersion(6, then, then, 7)} {
		if version.Check(other) == nil {
			t.Errorf("%v passes for %v", other, version)
		}
	}
}

func TestOnlyAMissingNameIsAbsence(t *testing.T) {
	dir := t.TempDir() + "/source"
	must(t, errors.Join(os.MkdirAll(dir+"/real", 0o755), os.Symlink("real", dir+"/sound"), os.Symlink("none", dir+"/dangling"),
		os.Symlink("loop", dir+"/loop"), unix.Mkfifo(dir+"/pipe", 0o644)))
	root := sourcetest.Open(t, dir, 0)
	for name, want := range map[string]error{
		"sound/c/0": fs.ErrNotExist, "dangling": source.ErrNotFetched, "dangling/c/0": source.ErrNotFetched,
		"loop/0": source.ErrUnavailable, "pipe": source.ErrNotRegular,
	} {
		if _, err := root.OpenAt(name); !errors.Is(err, want) || errors.Is(err, fs.ErrNotExist) != errors.Is(want, fs.ErrNotExist) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	must(t, os.RemoveAll(dir))
	if _, err := root.OpenAt("c/0"); !source.IsTemporary(err) {
		t.Errorf("a source that is gone gives %v", err)
	}
}

func TestReadsBlock(t *testing.T) {
	path, err := filepath.EvalSymlinks(create(t, "data").Name())
	must(t, err)
	fds := descriptorsIn(path)
	if len(fds) != 1 {
		t.Fatalf("%d descriptors are open", len(fds))
	}
	if flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK != 0 {
		t.Errorf("the flags are %#o: %v", flags, err)
	}
}
