package zip

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

var methods = map[string]uint16{"stored": zip.Store, "deflated": zip.Deflate}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A member is written as it is if its header has a packed size.
type member struct {
	zip.FileHeader
	data []byte
}

func named(name string, method uint16, data []byte) member {
	return member{zip.FileHeader{Name: name, Method: method}, data}
}

func zipOf(t testing.TB, members ...member) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	w.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) { return flate.NewWriter(to, flate.BestSpeed) })
	for _, m := range members {
		create := w.CreateHeader
		if m.CompressedSize64 > 0 {
			create = w.CreateRaw
		}
		to, err := create(&m.FileHeader)
		must(t, err)
		_, err = to.Write(m.data)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// noise is deflated to about half.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for i := range data {
		data[i] &= 15
	}
	return data
}

type opened struct {
	*Archive
	root    source.Path
	path    string
	storage *sourcetest.Faulty
	reads   func() int64 // of the zip file
}

func tryOpen(t *testing.T, content []byte, cacheSize int64) (opened, error) {
	path := filepath.Join(t.TempDir(), "a.zip")
	must(t, os.WriteFile(path, content, 0o644))
	return openPath(t, path, cacheSize)
}

func openPath(t *testing.T, path string, cacheSize int64) (opened, error) {
	at, storage := sourcetest.OpenFaulty(t, path, cacheSize)
	file, err := at.Open()
	must(t, err)
	a, err := Open(file, at.Cache())
	return opened{a, at.Nest(a, "a"), path, storage, func() int64 { return at.Source().Counts().Reads }}, err
}

func open(t *testing.T, content []byte) opened {
	o, err := tryOpen(t, content, 8<<20)
	must(t, err)
	return o
}

func (o opened) read(name string) ([]byte, error) {
	data, _, err := o.root.Join(name).ReadFile(1 << 26)
	return data, err
}

// walk returns the content of each file, or its error.
func (o opened) walk(t *testing.T, dir string, into map[string]string) map[string]string {
	entries, err := o.root.Join(dir).List()
	must(t, err)
	for _, e := range entries {
		if !fs.ValidPath(e.Name) || e.Name == "." || strings.Contains(e.Name, "/") {
			t.Fatalf("%q is listed", e.Name)
		}
		name := dir + e.Name
		if e.IsDir {
			o.walk(t, name+"/", into)
		} else if data, err := o.read(name); err != nil {
			into[name] = "error"
			if source.IsTemporary(err) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %v", name, err)
			}
		} else {
			into[name] = string(data)
		}
	}
	return into
}

func wantUnreadable(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, source.ErrUnreadable) || source.IsTemporary(err) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got %v, want %q", err, words)
	}
}
