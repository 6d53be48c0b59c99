package e2e

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// decodedSamples returns a folder of arrays from xarray and anndata, and a folder
// with what those read from it.
func decodedSamples(t *testing.T) (sources, expected string) {
	archive, err := zip.OpenReader(sample("decoded.zip"))
	noError(t, err)
	dir := t.TempDir()
	noError(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	return filepath.Join(dir, "sources"), filepath.Join(dir, "expected")
}

func decodedFiles(t *testing.T, dir string) (paths []string) {
	noError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".decoded.npy") {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestDecodedFormsEqualWhatXarrayAndAnnDataRead(t *testing.T) {
	sources, expected := decodedSamples(t)
	_, err := os.Stat(mount(t, "--with", "decoded", sources) + "/arrays/sources/calendars/noleap.decoded.npy")
	wantEIO(t, "an unsupported form", err)
	point := mount(t, "--lenient", "--with", "decoded", sources)
	top, want := filepath.Join(point, "arrays/sources"), decodedFiles(t, expected)
	if got := decodedFiles(t, top); len(want) == 0 || !slices.Equal(got, want) {
		t.Fatalf("the decoded forms are %q, want %q", got, want)
	}
	for _, path := range want {
		if !bytes.Equal(contentOf(t, filepath.Join(top, path)), contentOf(t, filepath.Join(expected, path))) {
			t.Errorf("%s differs", path)
		}
	}
	log := daemonLog(t, point)
	for _, want := range []string{"by_column: a CSC matrix", ".tocsr()", "noleap", "classic.nc: is a netCDF-3 file; `nccopy", "old.mat: is a MATLAB file"} {
		if !strings.Contains(log, want) {
			t.Errorf("%q is not in the log:\n%s", want, log)
		}
	}
}

func TestInfoNamesDecodedFormsThatWereNotAskedFor(t *testing.T) {
	sources, _ := decodedSamples(t)
	cells := filepath.Join(sources, "cells.h5ad")
	if listing := shardfs(t, "ls", cells, "arrays/cells").succeeded(t); strings.Contains(listing, "decoded") {
		t.Errorf("without the flag there is %s", listing)
	}
	info := strings.Join(strings.Fields(shardfs(t, "info", "--strict", cells).succeeded(t)), " ")
	if want := "/arrays/cells/X.decoded.npy shape [4 3] dtype <f4 decoded from CSR matrix needs --with decoded"; !strings.Contains(info, want) {
		t.Errorf("%q is not in %s", want, info)
	}
	shardfs(t, "info", "--strict", "--with", "decoded", cells).failed(t, 1, "a CSC matrix")
}

func TestBatchesOfDecodedForms(t *testing.T) {
	sources, _ := decodedSamples(t)
	dense := [][]float32{{0, 1 << 24, 6}, {0, 0, 0}, {0, 0, 7}, {0, 0, 0}}
	for _, args := range [][]string{
		{"--batch-arrays", "X,obs/plate", "s=" + filepath.Join(sources, "cells.h5ad")},
		{"--with", "decoded", "s=" + filepath.Join(sources, "parts")},
	} {
		batch := filepath.Join(mount(t, append(args, "--batch-size", "3", "--epochs", "1")...), "batches/s/seed_0/000000")
		var want []float32
		for _, row := range loadFlat[int64](t, batch, "sample_index.npy") {
			want = append(want, dense[row]...)
		}
		if got := loadFlat[float32](t, batch, "X.npy"); len(got) != 9 || !slices.Equal(got, want) {
			t.Errorf("with %q the batch is %v, want %v", args, got, want)
		}
	}
	got := shardfs(t, "cat", "--batch-size", "4", "--batch-arrays", "weather/t2m.decoded", sources, "batches/sources/ordered/000000/weather%2Ft2m.decoded.npy")
	if want := shardfs(t, "cat", "--with", "decoded", sources, "arrays/sources/weather/t2m.decoded.npy"); got.succeeded(t) != want.succeeded(t) {
		t.Error("the batch of all rows differs from the array")
	}
	shardfs(t, "ls", "--batch-size", "2", "--batch-arrays", "cells/layers/by_column", sources).failed(t, 1, "a CSC matrix")
}

func TestAScaleIsNeverAppliedToLaterValues(t *testing.T) {
	sources, _ := decodedSamples(t)
	top := filepath.Join(mount(t, "--with", "decoded", filepath.Join(sources, "weather2")), "arrays/weather2")
	contentOf(t, filepath.Join(top, "time.npy")) // this reads the attributes of the whole group
	attributes := filepath.Join(sources, "weather2/t2m/.zattrs")
	noError(t, os.WriteFile(attributes, bytes.Replace(contentOf(t, attributes), []byte("0.01"), []byte("0.02"), 1), 0o600))
	if _, err := os.ReadFile(filepath.Join(top, "t2m.decoded.npy")); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("got %v", err)
	}
}

func TestOldFormatsAreRefusedByName(t *testing.T) {
	sources, _ := decodedSamples(t)
	shardfs(t, "ls", filepath.Join(sources, "classic.nc")).failed(t, 1, "netCDF-3", "nccopy")
	shardfs(t, "ls", filepath.Join(sources, "old.mat")).failed(t, 1, "MATLAB", "-v7.3")
}
