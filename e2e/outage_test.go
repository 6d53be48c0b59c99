package e2e

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// gzippedArray returns the files of an array whose chunks span pages, and its bytes.
func gzippedArray(t *testing.T) (files remotetest.Files, values []byte) {
	const chunks, size = 6, 200_000
	values = make([]byte, chunks*size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(values) // it never fails
	files = remotetest.Files{".zarray": fmt.Appendf(nil,
		`{"zarr_format": 2, "shape": [%d], "chunks": [%d], "dtype": "|u1", "compressor": {"id": "gzip"}, "fill_value": 0, "order": "C", "filters": null}`, len(values), size)}
	for i := range chunks {
		var chunk bytes.Buffer
		w := gzip.NewWriter(&chunk)
		_, err := w.Write(values[i*size:][:size])
		noError(t, err)
		noError(t, w.Close())
		files[fmt.Sprint(i)] = chunk.Bytes()
	}
	return files, values
}

func TestAMountNeitherServesNorKeepsABadAnswer(t *testing.T) {
	t.Parallel()
	files, values := gzippedArray(t)
	for name, fault := range map[string]remotetest.Hook{
		"404":     func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) },
		"no body": func(http.ResponseWriter, *http.Request, http.Handler) {},
		"zeros":   remotetest.Zeros,
	} {
		for _, server := range []*remotetest.Server{remotetest.NewHub(t, files).Server, remotetest.NewS3(t, files), remotetest.NewWeb(t, files)} {
			point := newUser(t, server).mount("--stall-timeout", "1s", "X="+server.URL)
			served := filepath.Join(point, "arrays/X.npy")
			_, err := os.Stat(served)
			noError(t, err)
			server.Intercept(fault)
			if _, err := os.ReadFile(served); err == nil {
				t.Errorf("%s: %s was served", server.URL, name)
			}
			server.Intercept(nil)
			got, err := os.ReadFile(served)
			noError(t, err)
			if !bytes.HasSuffix(got, values) {
				t.Errorf("%s: after %s, got %d wrong bytes", server.URL, name, len(got))
			}
		}
	}
}

// Each page of these sources has something in it that zeros make invalid.
func TestZerosForAnyOneFileDoNotStayInTheDiskCache(t *testing.T) {
	t.Parallel()
	array, _ := gzippedArray(t)
	packed := remotetest.ReadFiles(t, sample("packed"))
	for name, files := range map[string]remotetest.Files{
		"array": array, "packed": packed,
		"stored zip":   {"x.zip": zipOf(t, array, zip.Store)},
		"deflated zip": {"x.zip": zipOf(t, array, zip.Deflate)},
		"HDF5":         {"x.h5": contentOf(t, sample("scgpt.h5"))},
		"activations":  remotetest.ReadFiles(t, sample("acts")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := remotetest.NewS3(t, files)
			want := newUser(t, server).export("x=" + server.URL)
			reads := int64(0)
			for _, r := range server.TakeRequests() {
				reads += int64(len(r.Header["Range"]))
			}
			for bad := int64(1); bad <= reads; bad += 1 + reads/16 {
				var (
					u       = newUser(t, server)
					seen    atomic.Int64
					spoiled atomic.Value
				)
				server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if r.Header.Get("Range") != "" && seen.Add(1) == bad {
						spoiled.Store(r.URL.Path + " " + r.Header.Get("Range"))
						remotetest.Zeros(w, r, next)
					} else {
						next.ServeHTTP(w, r)
					}
				})
				u.shardfs("export", "--to", t.TempDir(), "x="+server.URL)
				server.Intercept(nil)
				t.Log("zeros for", spoiled.Load())
				wantSameFiles(t, fmt.Sprint("after zeros for ", spoiled.Load()), u.export("x="+server.URL), want)
			}
		})
	}
}

func TestAShardWhoseFileIsAwayIsNotDropped(t *testing.T) {
	t.Parallel()
	files := remotetest.ReadFiles(t, sample("store"))
	want, err := os.ReadDir(filepath.Join(mount(t, sample("store")), "p2/radicals"))
	noError(t, err)
	for _, name := range []string{"zarr.json", "fock_b/zarr.json"} {
		for _, isListed := range []bool{true, false} {
			server, name := remotetest.NewS3(t, files), "p2/radicals/shard_0000_00.zarr/"+name
			if !isListed {
				noError(t, server.Write(name, nil))
			}
			dataset := filepath.Join(newUser(t, server).mount(server.URL), "p2/radicals")
			server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasSuffix(r.URL.Path, name) {
					http.NotFound(w, r)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			if got, err := os.ReadDir(dataset); err == nil && len(got) != len(want) {
				t.Errorf("without %s, got %d entries of %d", name, len(got), len(want))
			}
			server.Intercept(nil)
			if !isListed {
				noError(t, server.Write(name, files[name]))
			}
			if got, err := os.ReadDir(dataset); err != nil || len(got) != len(want) {
				t.Errorf("with %s back, got %d entries of %d, and %v", name, len(got), len(want), err)
			}
		}
	}
}

func TestDataUnderAKeyThatIsNoPathIsNotLeftOut(t *testing.T) {
	t.Parallel()
	for source, folder := range map[string]string{"store": "p2/radicals/shard_0000_00.zarr/", "acts": "toy/sentiment/train/", "training.zarr": "X/"} {
		// A doubled slash is what a careless join of a prefix and a name gives.
		files, doubled := make(remotetest.Files), strings.TrimPrefix(path.Dir(path.Dir(folder))+"//", "./")+path.Base(folder)+"/"
		for name, data := range remotetest.ReadFiles(t, sample(source)) {
			if rest, isMoved := strings.CutPrefix(name, folder); isMoved {
				name = doubled + rest
			}
			files[name] = data
		}
		server := remotetest.NewS3(t, files)
		newUser(t, server).shardfs("export", "--to", t.TempDir(), server.URL).failed(t, 1, "no plain path")
	}
}
