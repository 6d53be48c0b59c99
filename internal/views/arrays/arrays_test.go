package arrays

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// zarray returns the metadata of an array of bytes. Its arguments are JSON.
func zarray(shape, chunks, compressor string) string {
	return fmt.Sprintf(`{"zarr_format": 2, "dtype": "|u1", "order": "C", "fill_value": 45,
		"shape": %s, "chunks": %s, "compressor": %s}`, shape, chunks, compressor)
}

// fourBytes has two chunks, and is "-" where they are absent.
var fourBytes = zarray("[4]", "[2]", "null")

const zgroup = `{"zarr_format": 2}`

// writeFiles takes paths below dir and contents in turn.
func writeFiles(t *testing.T, dir string, files ...string) string {
	t.Helper()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(file[1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// A served source is called "s".
type served struct {
	*testing.T
	files *source.Source
	log   *sourcetest.Log
	view  *tree.View
	root  *tree.Folder
}

func serve(t *testing.T, dir string, cacheSize int64) *served {
	t.Helper()
	return serveWith(t, dir, cacheSize, Options{})
}

func serveWith(t *testing.T, dir string, cacheSize int64, opts Options) *served {
	t.Helper()
	s := &served{T: t, root: tree.NewFolder(time.Time{})}
	top := survey.Start(sourcetest.Open(t, dir, cacheSize))
	s.files, s.log = top.Source(), sourcetest.NewLog()
	var err error
	if s.view, err = Open(s.log.Log, "s", top, opts); err != nil {
		t.Fatal(err)
	}
	for _, graft := range s.view.Grafts {
		if err := s.root.Graft(graft); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// file returns the file of a source that is one array.
func (s *served) file() views.File {
	s.Helper()
	node, err := tree.Resolve(s.root, "arrays/s.npy")
	if err != nil {
		s.Fatal(err)
	}
	return node.(views.File)
}

// elements returns what follows the header of a .npy file.
func elements(file views.File) (string, error) {
	var content strings.Builder
	err := tree.Copy(&content, file)
	_, data, _ := strings.Cut(content.String(), "\n")
	return data, err
}

func (s *served) wantFiles(want ...string) {
	s.Helper()
	var got []string
	err := fs.WalkDir(tree.FS(s.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, strings.TrimPrefix(path, "arrays/"))
		}
		return err
	})
	slices.Sort(got)
	if err != nil || !slices.Equal(got, want) {
		s.Errorf("got the files %q, want %q; error %v", got, want, err)
	}
}

func (s *served) wantWarning(words ...string) {
	const level = "WARN"
	s.Helper()
	for line := range strings.Lines(s.log.String()) {
		if strings.Contains(line, "level="+level) && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(line, w) }) {
			return
		}
	}
	s.Errorf("no %s line has %q in:\n%s", level, words, s.log)
}

func TestSampleBehavesAsAFilesystem(t *testing.T) {
	s := serve(t, "../../../testdata/training.zarr", 1<<20)
	s.wantFiles("s/X.npy", "s/attrs.json", "s/y.npy")
	if err := fstest.TestFS(tree.FS(s.root), "arrays/s/X.npy"); err != nil {
		t.Error(err)
	}
	summaries, err := s.view.Summarise()
	if got := fmt.Sprint(summaries[0].Path, summaries[0].Facts); err != nil || !strings.HasPrefix(got, "arrays/s/X.npy[{shape [100 6 5]} {dtype <f4} {chunk_shape [32 3 5]} {packed_bytes") ||
		!strings.Contains(got, "{unpacked_bytes 12000}") {
		t.Errorf("the summary is %s; error %v", got, err)
	}
}

func TestOneArray(t *testing.T) {
	s := serve(t, writeFiles(t, t.TempDir(), ".zarray", fourBytes, "1", "cd", ".zattrs", `{"x": NaN}`), 1<<20)
	s.wantFiles("s.attrs.json", "s.npy")
	if got, err := elements(s.file()); got != "--cd" || err != nil {
		t.Errorf("got %q, error %v", got, err)
	}
	if got, err := fs.ReadFile(tree.FS(s.root), "arrays/s.attrs.json"); string(got) != "{\n  \"x\": null\n}\n" {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestWhatCannotBeServedIsListedAndFails(t *testing.T) {
	dir := writeFiles(t, t.TempDir(), ".zgroup", zgroup, "sound/.zarray", fourBytes, "sound/.zattrs", "{",
		"exotic/.zarray", zarray("[4]", "[2]", `{"id": "lzma"}`), "torn/.zarray", fourBytes[:20], "bare/0", "ab",
		"plain/deeper/a/.zarray", fourBytes, ".dot/.zarray", fourBytes, ".git/config", "")
	if err := os.Symlink("../..", filepath.Join(dir, "plain/deeper/up")); err != nil {
		t.Fatal(err)
	}
	s := serve(t, dir, 1<<20)
	s.wantFiles("s/.dot.npy", "s/bare.npy", "s/exotic.npy", "s/plain/attrs.json", "s/plain/deeper/a.npy", "s/sound.attrs.json", "s/sound.npy", "s/torn.npy")
	for name, cause := range map[string]string{
		"exotic.npy": "lzma", "bare.npy": "has no zarr.json", "plain/attrs.json": "has no zarr.json", "torn.npy": "torn/.zarray: is not valid JSON",
	} {
		if _, err := tree.Resolve(s.root, "arrays/s/"+name); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	if _, err := tree.Resolve(s.root, "arrays/s/sound.attrs.json"); err == nil || !strings.Contains(err.Error(), "sound/.zattrs") {
		t.Errorf("damaged attributes give %v", err)
	}
}

func TestNamesNeverClash(t *testing.T) {
	s := serve(t, writeFiles(t, t.TempDir(), ".zgroup", zgroup, ".zattrs", `{"a": 1}`, "a/.zarray", fourBytes, "a.npy/b/.zarray", fourBytes,
		"a.npy/.zgroup", zgroup, "attrs.json/.zgroup", zgroup,
		"attrs.json/c/.zarray", fourBytes, "x\n/.zarray", fourBytes, "x%0A/.zarray", fourBytes), 1<<20)
	s.wantFiles("s/a.npy", "s/a.npy~/b.npy", "s/attrs.json", "s/attrs.json~/c.npy", "s/x%0A.npy", "s/x%0A~.npy")
	s.wantWarning("renamed", "a.npy~")
}

func TestSearchIsBounded(t *testing.T) {
	dir := writeFiles(t, t.TempDir(), "notes/readme.txt", "", ".hidden/a/.zarray", fourBytes)
	for i := range 4 {
		if err := os.Symlink(".", filepath.Join(dir, fmt.Sprint("loop", i))); err != nil {
			t.Fatal(err)
		}
	}
	top := survey.Start(sourcetest.Open(t, dir, 1<<20))
	if found, err := FirstZarr(top); found != nil || err != nil || top.Source().Counts().Lists != 2 {
		t.Errorf("got %v and %v after %+v", found, err, top.Source().Counts())
	}
}

func TestListingLooksAtNoChunks(t *testing.T) {
	s := serve(t, writeFiles(t, t.TempDir(), ".zgroup", zgroup, "a/.zarray", fourBytes, "a/0", "ab"), 1<<20)
	s.wantFiles("s/a.npy")
	if counts := s.files.Counts(); counts.Lists != 1 {
		t.Errorf("took %+v", counts)
	}
}

func TestADanglingChunkIsNotAbsent(t *testing.T) {
	dir := writeFiles(t, t.TempDir(), ".zarray", fourBytes)
	if err := os.Symlink("not fetched", filepath.Join(dir, "1")); err != nil {
		t.Fatal(err)
	}
	if got, err := elements(serve(t, dir, 1<<20).file()); err == nil || !strings.Contains(err.Error(), "/1: is a link") {
		t.Errorf("got %q, error %v", got, err)
	}
}

// changes are edits to an array of two chunks, of which only the first is stored.
var changes = map[string]func(dir string) error{
	"rewritten": func(dir string) error { return os.WriteFile(filepath.Join(dir, "0"), []byte("AB"), 0o644) },
	"removed":   func(dir string) error { return os.Remove(filepath.Join(dir, "0")) },
	"added":     func(dir string) error { return os.WriteFile(filepath.Join(dir, "1"), []byte("CD"), 0o644) },
}

// oldArray returns the folder of an array that was written long ago.
func oldArray(t *testing.T) string {
	dir, then := writeFiles(t, t.TempDir(), ".zarray", fourBytes, "0", "ab"), time.Unix(1e9, 0)
	for _, name := range []string{".zarray", "0", "."} {
		if err := os.Chtimes(filepath.Join(dir, name), then, then); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAChangedChunkIsStaleAndMovesTheTime(t *testing.T) {
	for name, change := range changes {
		dir := oldArray(t)
		before := serve(t, dir, 1<<20).file()
		if err := change(dir); err != nil {
			t.Fatal(err)
		}
		if got, err := elements(before); !errors.Is(err, source.ErrStale) {
			t.Errorf("%s: got %q, error %v", name, got, err)
		}
		after := serve(t, dir, 1<<20).file()
		if _, err := elements(after); err != nil || before.ModTime().Unix() != 1e9 || !after.ModTime().After(before.ModTime()) {
			t.Errorf("%s: the time went from %v to %v; error %v", name, before.ModTime(), after.ModTime(), err)
		}
	}
}

func TestAPartialSnapshotStillNoticesChanges(t *testing.T) {
	for name, change := range changes {
		dir := oldArray(t)
		s, err := source.TakeSnapshot(sourcetest.Open(t, dir, 0), 2)
		if err != nil || !s.Partial {
			t.Fatal(s, err)
		}
		open := func() error {
			_, first := s.Open("0")
			_, second := s.Open("1")
			return errors.Join(first, second)
		}
		if err := open(); errors.Is(err, source.ErrStale) {
			t.Errorf("before it is %s: %v", name, err)
		}
		sourcetest.AwaitFileClock(t)
		if err := change(dir); err != nil {
			t.Fatal(err)
		}
		if err := open(); !errors.Is(err, source.ErrStale) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// wideArray writes an array of 1024 rows for each of down, with chunks of 1 MiB
// side by side, and returns its folder and its elements.
func wideArray(t *testing.T, down, across int) (dir, content string) {
	const side = 1024
	dir = writeFiles(t, t.TempDir(), ".zarray", zarray(fmt.Sprintf("[%d, %d]", down*side, across*side), "[1024, 1024]", `{"id": "zlib"}`))
	for i := range down {
		var row []byte
		for j := range across {
			line := bytes.Repeat([]byte{byte(i), byte(j)}, side/2)
			var packed bytes.Buffer
			w, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
			_, err := w.Write(bytes.Repeat(line, side))
			if err := errors.Join(err, w.Close()); err != nil {
				t.Fatal(err)
			}
			writeFiles(t, dir, fmt.Sprintf("%d.%d", i, j), packed.String())
			row = append(row, line...)
		}
		content += strings.Repeat(string(row), side)
	}
	return dir, content
}

func TestASequentialReadDecodesEachChunkOnce(t *testing.T) {
	const down, across = 6, 3
	dir, want := wideArray(t, down, across)
	s := serve(t, dir, 16<<20)
	file, before := s.file(), s.files.Counts().Reads
	if got, err := elements(file); err != nil || got != want {
		t.Fatalf("differs; error %v", err)
	}
	if reads := s.files.Counts().Reads - before; reads != down*across || s.log.String() != "" {
		t.Errorf("%d reads of %d chunks; the log is %q", reads, down*across, s.log)
	}
}

func TestWarnsOnceOfARowThatDoesNotFit(t *testing.T) {
	dir, want := wideArray(t, 1, 3)
	s := serve(t, dir, 2<<20)
	for range 2 {
		if got, err := elements(s.file()); err != nil || got != want {
			t.Fatalf("differs; error %v", err)
		}
	}
	s.wantWarning(dir, "--cache-size", "needed=19MiB")
	if lines := strings.Count(s.log.String(), "\n"); lines != 1 {
		t.Errorf("logged %d lines", lines)
	}
}
