package catalog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(name string) string { return filepath.Join("../../testdata", name) }

// copyTo copies a sample with its times, and returns where it is now.
func copyTo(t *testing.T, name, to string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(to), 0o755))
	must(t, exec.Command("cp", "-pR", sample(name), to).Run())
	return to
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
}

func connect(t *testing.T, path string) (Source, *sourcetest.Faulty) {
	s := ParseSource(path)
	root, backend := sourcetest.OpenFaulty(t, s.Path, 16<<20)
	s.Files = root.Source()
	return s, backend
}

func open(t *testing.T, path string, opts Options) (*Catalog, error) {
	s, _ := connect(t, path)
	return Open(sourcetest.NewLog().Logger, []Source{s}, &opts)
}

func mustOpen(t *testing.T, path string, opts Options) *Catalog {
	t.Helper()
	c, err := open(t, path, opts)
	must(t, err)
	return c
}

// A reading is what a walk found: a digest for each file and "folder" for each
// folder, the time of each, and the errors.
type reading struct {
	contents map[string]string
	times    map[string]int64
	failures map[string]error
}

func read(root views.Dir) reading {
	r := reading{make(map[string]string), make(map[string]int64), make(map[string]error)}
	_ = tree.Walk("", root, func(path string, node views.Node, err error) error { // it never ends early
		content := "folder"
		if file, ok := node.(views.File); ok {
			digest := sha256.New()
			err = tree.Copy(digest, file)
			content = fmt.Sprintf("%x", digest.Sum(nil))
		}
		if err != nil {
			r.failures[path] = err
		} else {
			r.contents[path], r.times[path] = content, node.ModTime().UnixNano()
		}
		return nil
	})
	return r
}

// failedAt reports whether there was an error at a path or at a folder above it.
func (r reading) failedAt(path string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.failures)), func(at string) bool {
		return at == "" || at == path || strings.HasPrefix(path, at+"/")
	})
}

// wantSame checks that a tree has exactly the files of another.
func wantSame(t *testing.T, got, want reading) {
	t.Helper()
	if len(want.contents) < 2 || len(got.failures) > 0 || !maps.Equal(got.contents, want.contents) {
		t.Errorf("got %d entries and the errors %v, want %d entries", len(got.contents), got.failures, len(want.contents))
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Errorf("got %v, want %q", err, words)
	}
}
