package sourcetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// A Storage is a backend under test.
type Storage struct {
	Backend source.Backend
	// Write replaces a file behind the backend's back, or removes it if data is
	// nil. It is nil for storage that cannot change.
	Write func(name string, data []byte) error
	// Unlisted means that the storage cannot list the files below its root, as with the
	// chunks of a Zarr array on a web server. It also treats an empty file as an error.
	Unlisted bool
}

// Conformance checks what [source.Backend] promises. It calls create for new
// storage whose root is a folder of the given files.
func Conformance(t *testing.T, create func(t *testing.T, files map[string][]byte) Storage) {
	large := make([]byte, 300_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // it never fails
	files := map[string][]byte{"large": large, "empty": {}, "a/b/c": []byte("abc"), "a/d": []byte("d"), "a b%20?#ü": []byte("odd")}
	for name, check := range map[string]func(*testing.T, subject){
		"Stat": checkStat, "List": checkList, "Absence": checkAbsence, "Read": checkRead, "Change": checkChange, "Cancel": checkCancel,
	} {
		t.Run(name, func(t *testing.T) {
			s := subject{Storage: create(t, files), files: maps.Clone(files)}
			if s.Unlisted {
				delete(s.files, "empty")
			}
			var ctx context.Context
			ctx, s.cancel = context.WithCancel(t.Context())
			defer s.cancel()
			defer s.Backend.CloseIdle()
			s.root = source.New(ctx, s.Backend, cache.New(0)).Root()
			check(t, s)
		})
	}
}

type subject struct {
	Storage
	files  map[string][]byte
	root   source.Path
	cancel func()
}

func (s subject) open(t *testing.T, name string) *source.File {
	t.Helper()
	file, err := s.root.OpenAt(name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func checkStat(t *testing.T, s subject) {
	for name, data := range s.files {
		info, err := s.root.Join(name).Stat()
		if err != nil || info.IsDir || info.Size != int64(len(data)) || info.Version.IsZero() {
			t.Errorf("%s: got %+v, %v", name, info, err)
		}
		if err := info.Version.Check(s.open(t, name).Info().Version); err != nil {
			t.Errorf("%s: a stat and an open disagree on the version", name)
		}
	}
	for _, name := range []string{".", "a", "a/b"} {
		if s.Unlisted && name != "." {
			continue
		}
		if info, err := s.root.Join(name).Stat(); err != nil || !info.IsDir {
			t.Errorf("%s: got %+v, %v", name, info, err)
		}
	}
}

func checkList(t *testing.T, s subject) {
	if s.Unlisted {
		if _, more, err := s.root.ListSome(100); err != nil || !more {
			t.Errorf("the listing passes for complete, or gives %v", err)
		}
		return
	}
	for dir, want := range map[string][]string{".": {"a/", "a b%20?#ü", "empty", "large"}, "a": {"b/", "d"}} {
		entries, err := s.root.Join(dir).List()
		var got []string
		for _, e := range entries {
			if e.IsDir {
				e.Name += "/"
			} else if info, _ := s.root.Join(dir).Join(e.Name).Stat(); e.HasInfo && (e.Size != info.Size || e.Version.Check(info.Version) != nil) {
				t.Errorf("%s is listed as %+v, but a stat gives %+v", e.Name, e.Info, info)
			}
			got = append(got, e.Name)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", dir, got, err)
		}
	}
	for limit, wantMore := range map[int]bool{3: true, 4: false} {
		if entries, more, err := s.root.ListSome(limit); err != nil || len(entries) != limit || more != wantMore {
			t.Errorf("with a limit of %d: got %d entries, %v, %v", limit, len(entries), more, err)
		}
	}
}

func checkAbsence(t *testing.T, s subject) {
	for _, name := range []string{"none", "a/none", "none/deeper", "large/below", "larg"} {
		path := s.root.Join(name)
		_, statErr := path.Stat()
		_, listErr := path.List()
		_, openErr := path.Open()
		for _, err := range []error{statErr, listErr, openErr} {
			if !errors.Is(err, fs.ErrNotExist) || source.IsTemporary(err) || !strings.Contains(err.Error(), path.String()) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
	if _, err := s.root.OpenAt("a"); !errors.Is(err, source.ErrNotRegular) && !s.Unlisted {
		t.Errorf("opening a folder gives %v", err)
	}
	if _, err := s.root.Join("large").List(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("listing a file gives %v", err)
	}
}

func checkRead(t *testing.T, s subject) {
	for name, want := range s.files {
		if got, _, err := s.root.Join(name).ReadFile(1 << 20); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: got %d bytes, %v", name, len(got), err)
		}
	}
	file, want := s.open(t, "large"), s.files["large"]
	err := parallel.For(200, 16, func(i int) error {
		if i%10 == 0 {
			s.Backend.CloseIdle()
		}
		rng := rand.New(rand.NewPCG(1, uint64(i)))
		off, width, stride := rng.IntN(100_000), 1+rng.IntN(5000), rng.IntN(50_000)
		got := make([]byte, 3*width)
		if err := file.ReadStrided(got, int64(off), width, int64(stride)); err != nil {
			return err
		}
		if !bytes.Equal(got, slices.Concat(want[off:][:width], want[off+stride:][:width], want[off+2*stride:][:width])) {
			return fmt.Errorf("wrong bytes in runs of %d from %d, %d apart", width, off, stride)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	if n, err := file.ReadAt(make([]byte, 10), file.Size()-4); n != 4 || !errors.Is(err, io.EOF) {
		t.Errorf("at the end: got %d, %v", n, err)
	}
}

func checkChange(t *testing.T, s subject) {
	if s.Write == nil {
		t.Skip("this storage cannot change")
	}
	for name, data := range map[string][]byte{"a/b/c": []byte("ABC"), "large": []byte("short"), "a/d": nil} {
		file := s.open(t, name)
		if err := s.Write(name, data); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			got, err := file.ReadAll(1 << 20)
			mayReturn := data == nil && source.IsTemporary(err) // a server's 404 counts as temporary
			if !mayReturn && !errors.Is(err, source.ErrStale) && (err != nil || !bytes.Equal(got, s.files[name])) {
				t.Errorf("%s: got %d bytes that are not the old ones, and %v", name, len(got), err)
			}
			s.Backend.CloseIdle()
		}
		if now, err := s.root.Source().Renewed().Root().Join(name).Version(); err != nil || file.Info().Version.Check(now) == nil {
			t.Errorf("%s: the version has not changed: %v", name, err)
		}
	}
}

func checkCancel(t *testing.T, s subject) {
	file := s.open(t, "large")
	s.cancel()
	_, readErr := file.ReadAll(1 << 20)
	_, statErr := s.root.Join("none").Stat()
	for _, err := range []error{readErr, statErr} {
		if !errors.Is(err, context.Canceled) || !source.IsTemporary(err) {
			t.Errorf("got %v", err)
		}
	}
}
