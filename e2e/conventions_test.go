package e2e

import (
	"archive/zip"
	"bytes"
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// conventionSamples returns a folder with sources/, and with what their writers read in expected/.
func conventionSamples(t *testing.T) string {
	archive, err := zip.OpenReader(sample("conventions.zip"))
	noError(t, err)
	dir := t.TempDir()
	noError(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	return dir
}

func TestArraysAreWhatTheirWritersReadBack(t *testing.T) {
	dir, out := conventionSamples(t), t.TempDir()
	shardfs(t, "verify", "--with", "decoded", dir+"/sources").succeeded(t)
	shardfs(t, "export", "--with", "decoded", "--to", out, dir+"/sources").succeeded(t)
	got, want := remotetest.ReadFiles(t, out+"/arrays/sources"), remotetest.ReadFiles(t, dir+"/expected")
	for name, content := range want {
		if !bytes.Equal(got[name], content) {
			t.Errorf("%s is %q, want %q", name, got[name], content)
		}
	}
	for name := range got {
		isPart := strings.HasPrefix(name, "cells") && !strings.Contains(name, "log1p")
		if want[name] == nil && strings.HasSuffix(name, ".npy") && !isPart {
			t.Errorf("%s is served", name)
		}
	}
	if attributes := got["frame/attrs.json"]; !bytes.Contains(attributes, []byte(`"gr\udcf6\udcdfe"`)) {
		t.Errorf("text in Latin-1 is %s", attributes)
	}
	shardfs(t, "cat", dir+"/object.mat", "arrays/object/when.npy").failed(t, 1, "handle of a MATLAB object", "datetime")
	shardfs(t, "cat", dir+"/object.mat", "arrays/object/colour.npy").failed(t, 1, "handle of a MATLAB object", "Colour")
}

func TestBatchesHoldWhatWritersReadBack(t *testing.T) {
	dir := conventionSamples(t)
	for _, name := range []string{
		"cells/obs/_index", "cells/obs/age", "cells.zarr/obs/_index", "cells.zarr/obs/sick",
		"records/late", "records/level.decoded", "types/flag.decoded", "types/text.decoded",
	} {
		got := shardfs(t, "cat", "--batch-size", "4", "--batch-arrays", name, dir+"/sources",
			"batches/sources/ordered/000000/"+strings.ReplaceAll(name, "/", "%2F")+".npy").succeeded(t)
		if strings.HasPrefix(name, "cells") {
			name += ".decoded"
		}
		if want := contentOf(t, filepath.Join(dir, "expected", name+".npy")); got != string(want) {
			t.Errorf("the batch of all rows of %s is %q, want %q", name, got, want)
		}
	}
}

func TestBatchesOfAnnData07HoldValues(t *testing.T) {
	file := sample("replogle/data/raw/k562.h5ad")
	got := shardfs(t, "cat", "--batch-size", "100000", "--batch-arrays", "obs/gene", file, "batches/k562/ordered/000000/obs%2Fgene.npy").succeeded(t)
	if want := shardfs(t, "cat", "--with", "decoded", file, "arrays/k562/obs/gene.decoded.npy").succeeded(t); got != want || !strings.Contains(got, "'<U") {
		t.Errorf("the batch is %.200q", got)
	}
}

func TestZerosForAMembersMetadataAreNotRemembered(t *testing.T) {
	t.Parallel()
	array, values := gzippedArray(t)
	files := remotetest.Files{".zgroup": []byte(`{"zarr_format": 2}`), "sub/zarr.json": []byte(`{"zarr_format": 3, "node_type": "group"}`)}
	for name, content := range array {
		files["a/"+name] = content
	}
	server := remotetest.NewS3(t, files)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "a/.zarray") || strings.HasSuffix(r.URL.Path, "sub/zarr.json") {
			remotetest.Zeros(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	top := newUser(t, server).mount("g="+server.URL) + "/arrays/g"
	_, err := os.ReadFile(top + "/a.npy")
	wantEIO(t, "an array whose metadata is zeros", err)
	server.Intercept(nil)
	if got, err := os.ReadFile(top + "/a.npy"); err != nil || !bytes.HasSuffix(got, values) {
		t.Errorf("afterwards there are %d bytes and %v", len(got), err)
	}
	if _, err := os.Stat(top + "/sub"); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("the group gives %v", err)
	}
}

func TestALargeZipEntryRecoversFromZeros(t *testing.T) {
	t.Parallel()
	values := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(values) // it never fails
	array := remotetest.Files{"0": values, ".zarray": []byte(
		`{"zarr_format": 2, "shape": [6291456], "chunks": [6291456], "dtype": "|u1", "compressor": null, "fill_value": 0, "order": "C"}`)}
	for _, c := range []struct {
		method uint16
		flag   string
	}{{zip.Store, "--direct-io"}, {zip.Store, "--page-cache"}, {zip.Deflate, "--direct-io"}, {zip.Deflate, "--page-cache"}} {
		method := c.method
		server := remotetest.NewS3(t, remotetest.Files{"x.zip": zipOf(t, array, method)})
		served := newUser(t, server).mount(c.flag, "x="+server.URL) + "/arrays/x.npy"
		start, err := os.Open(served)
		noError(t, err)
		if method == zip.Store { // so that the entry's header is known, and only its CRC can fail
			_, err = start.Read(make([]byte, 4096))
		}
		noError(t, errors.Join(err, start.Close()))
		server.Intercept(remotetest.Zeros)
		_, err = os.ReadFile(served)
		wantEIO(t, "an entry of zeros", err)
		server.Intercept(nil)
		var got []byte
		eventually(t, "the zeros that were read ahead are gone", func() bool {
			got, err = os.ReadFile(served)
			return err == nil
		})
		if !bytes.HasSuffix(got, values) {
			t.Errorf("with method %d and %s there are afterwards %d wrong bytes", method, c.flag, len(got))
		}
	}
}
