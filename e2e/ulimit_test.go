//go:build !race

package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheCacheKeepsWithinULimit(t *testing.T) {
	const chunks = 700
	var chunk bytes.Buffer
	w := gzip.NewWriter(&chunk)
	_, err := w.Write(make([]byte, 1<<20))
	noError(t, errors.Join(err, w.Close()))
	group := t.TempDir()
	for i := range chunks {
		dir := filepath.Join(group, fmt.Sprint(i))
		metadata := `{"zarr_format": 2, "shape": [1048576], "chunks": [1048576], "dtype": "|u1", "order": "C", "compressor": {"id": "gzip"}}`
		noError(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(dir+"/.zarray", []byte(metadata), 0o600), os.WriteFile(dir+"/0", chunk.Bytes(), 0o600)))
	}
	// This is built as it is released. With cgo, each thread would reserve a stack and an arena.
	static := filepath.Join(t.TempDir(), "shardfs")
	build := buildCommand()
	build.Args[slices.Index(build.Args, executable)], build.Env = static, append(os.Environ(), "CGO_ENABLED=0")
	finish(t, build).succeeded(t)
	// The Go runtime sets aside 1.2 GiB of address space as it starts.
	for _, limit := range []string{"-v 1572864", "-d 409600"} {
		got := finish(t, command(t, "sh", "-c", "ulimit "+limit+` && exec "$0" verify "$1"`, static, group))
		if !strings.Contains(got.succeeded(t), "read 700 files") {
			t.Errorf("under ulimit %s: got %+v", limit, got)
		}
	}
	// A row of these chunks is more than the limit leaves for any cache.
	wide := filepath.Join(t.TempDir(), "wide")
	metadata := `{"zarr_format": 2, "shape": [2, 209715200], "chunks": [2, 524288], "dtype": "|u1", "order": "C", "compressor": {"id": "gzip"}}`
	noError(t, errors.Join(os.Mkdir(wide, 0o700), os.WriteFile(wide+"/.zarray", []byte(metadata), 0o600)))
	got := finish(t, command(t, "sh", "-c", `ulimit -v 1572864 && exec "$0" verify "$1"`, static, wide))
	if !strings.Contains(got.stderr, "`ulimit -v` leaves no room") || strings.Contains(got.stderr, "raise --cache-size") {
		t.Errorf("a row that does not fit gives %+v", got)
	}
}
