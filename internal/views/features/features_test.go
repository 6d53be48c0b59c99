package features

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

const samplePath = "../../../testdata/scgpt.h5"

func open(t *testing.T, path string) (fs.FS, error) {
	view, err := Open(sourcetest.NewLog().Log, "scgpt", sourcetest.Open(t, path, 8<<20), Options{TargetStd: 0.3})
	if err != nil {
		return nil, err
	}
	return tree.FS(view.Grafts[0].Node.(views.Dir)), nil
}

// edited opens a copy of the sample in which the last old is replaced.
func edited(t *testing.T, old, replacement string) (fs.FS, error) {
	t.Helper()
	data, err := os.ReadFile(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	copy(data[bytes.LastIndex(data, []byte(old)):], replacement)
	path := filepath.Join(t.TempDir(), "edited.h5")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return open(t, path)
}

func TestFilesEqualWhatNumPyComputes(t *testing.T) {
	files, err := open(t, samplePath)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"features.npy":   "0bfe631f58b93bde",
		"cell_names.npy": "7a73ff25b65ad37f",
		"norm_mean.npy":  "c7d328fc4b985e57",
		"norm_var.npy":   "47fb9caaafd9bbaf",
	} {
		data, err := fs.ReadFile(files, path)
		if got := fmt.Sprintf("%.8x", sha256.Sum256(data)); err != nil || got != want {
			t.Errorf("%s has digest %s, want %s; error %v", path, got, want, err)
		}
	}
	const header, cellSize = 128, 6 * 20 * 4
	all, _ := fs.ReadFile(files, "features.npy")
	for name, row := range map[string]int{
		"AAAC-1":      2, // the later of two cells with this name
		"plate%2F7":   1,
		"plate%2F7~3": 3, // another name, but the same file name
		"zelle_ü":     4,
	} {
		if data, err := fs.ReadFile(files, "cells/"+name+".npy"); err != nil || !bytes.Equal(data[header:], all[header+row*cellSize:][:cellSize]) {
			t.Errorf("%s is not row %d; error %v", name, row, err)
		}
	}
	if err := fstest.TestFS(files, "features.npy"); err != nil { // TestFS also reads in pieces
		t.Error(err)
	}
}

func TestReadingSomeGenesNeedsOnlyTheirChunks(t *testing.T) {
	const zlibHeader, threeGenes = "\x78\x5e", 128 + 3*20*4
	files, err := edited(t, zlibHeader, "??") // the last three genes of the last cell
	if err != nil {
		t.Fatal(err)
	}
	if _, err := fs.ReadFile(files, "cells/zelle_ü.npy"); err == nil || !strings.Contains(err.Error(), "edited.h5: /features: chunk [4 1 0]") {
		t.Errorf("the whole cell gives %v", err)
	}
	file, err := files.Open("cells/zelle_ü.npy")
	if err != nil {
		t.Fatal(err)
	}
	defer io.Closer(file).Close()
	if n, err := file.Read(make([]byte, threeGenes)); n != threeGenes {
		t.Errorf("the first genes give %d bytes and %v", n, err)
	}
}

func TestRefusals(t *testing.T) {
	if _, err := edited(t, "norm_var", "norm_vax"); err == nil || !strings.Contains(err.Error(), "norm_var") {
		t.Errorf("a file without norm_var gives %v", err)
	}
	for _, path := range []string{".", "features.go"} {
		if is, err := Is(sourcetest.Open(t, path, 8<<20)); is || err != nil {
			t.Errorf("%s gives %v", path, err)
		}
	}
	const shape = "\x06\x00\x00\x00\x00\x00\x00\x00\x14\x00\x00\x00\x00\x00\x00\x00\x05" // 6, 20, and the first limit
	if _, err := edited(t, shape, shape[:8]+"\x13"); err == nil || !strings.Contains(err.Error(), "norm_mean has 20 values, but features has 19") {
		t.Errorf("statistics of another width give %v", err)
	}
}
