package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestAnHDF5FileAppearsUnderArrays(t *testing.T) {
	point := mount(t, "f="+sample("hdf5/structure_latest.h5"))
	top := filepath.Join(point, "arrays/f")
	for _, path := range []string{"a/b/data.npy", "a/soft.npy", "hard.npy", "many/link 149.npy"} {
		if got := loadFlat[int16](t, top, path); !slices.Equal(got, []int16{-100, -99}) {
			t.Errorf("%s is %v", path, got)
		}
	}
	attributes := strings.Join(strings.Fields(string(contentOf(t, filepath.Join(top, "attrs.json")))), "")
	for _, want := range []string{`"target":"/a/b"`, `"missing":null`, `"record":{"n":1,"xy":[2.0,3.0]}`, `"text":"größe"`} {
		if !strings.Contains(attributes, want) {
			t.Errorf("%s is not in %s", want, attributes)
		}
	}
	unsupported := []string{"compound.npy", "external.npy", "loop.npy", "outside.npy", "scaleoffset.npy", "virtual.npy"}
	wantNames(t, top+"/unsupported", unsupported...)
	for _, name := range unsupported {
		_, err := os.ReadFile(top + "/unsupported/" + name)
		wantEIO(t, name, err)
	}
	log := daemonLog(t, point)
	for _, want := range []string{"scaleoffset", "virtual datasets", "external link"} {
		if !strings.Contains(log, want) {
			t.Errorf("%q is not in the log:\n%s", want, log)
		}
	}
	// What is unsupported is no damage, but verify has not checked it.
	if got := shardfs(t, "verify", sample("hdf5/structure_latest.h5")); got.status != 1 || !strings.Contains(got.stdout, "0 damaged, 6 left out") {
		t.Errorf("verify gives %+v", got)
	}
}

func TestHDF5DamageAndChange(t *testing.T) {
	path := copySample(t, "hdf5/filters_earliest.h5")
	data := contentOf(t, path)
	data[strings.Index(string(data), "\x78\x5e")+20]++ // in the first chunk that is deflated
	noError(t, os.WriteFile(path, data, 0o600))
	point := mount(t, "f="+path)
	if _, err := os.ReadFile(filepath.Join(point, "arrays/f/checksum_first.npy")); !errors.Is(err, syscall.EIO) {
		t.Errorf("a damaged chunk gives %v", err)
	}
	if log := daemonLog(t, point); !strings.Contains(log, "filters_earliest.h5: /checksum_first: chunk [0]") {
		t.Errorf("the log is %s", log)
	}
	if got := loadFlat[int32](t, point, "arrays/f/zstd.npy"); len(got) != 600 {
		t.Errorf("a sound array has %d elements", len(got))
	}
	noError(t, os.Truncate(path, int64(len(data)-1)))
	if _, err := os.ReadFile(filepath.Join(point, "arrays/f/blosc.npy")); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("a changed file gives %v", err)
	}
	shardfs(t, "verify", path).failed(t, 1, "truncated")
}
