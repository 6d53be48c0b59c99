package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// paddedHDF5 returns an HDF5 file that ends in so many bytes which no reader needs.
func paddedHDF5(t *testing.T, padding int) []byte {
	return append(contentOf(t, sample("hdf5/filters_latest.h5")), make([]byte, padding)...)
}

func TestJobsCheckAllOfAZipEntryThatTheyReadInPart(t *testing.T) {
	dir := t.TempDir()
	// A chunk pack may have bytes that its index does not point to.
	store := remotetest.ReadFiles(t, sample("store"))
	const chunks = "p2/closed_shell/shard_0000_00.zarr/fock_a/c/0"
	indexAt := len(store[chunks]) - indexSize(t, store[chunks])
	store[chunks] = slices.Insert(store[chunks], indexAt, make([]byte, 17<<20)...)
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		for _, c := range []struct {
			files    remotetest.Files
			large    string
			commands []string
		}{
			{remotetest.Files{"f.h5": paddedHDF5(t, 17<<20)}, "f.h5", []string{"verify", "export"}},
			{store, chunks, []string{"verify", "export", "pack"}},
		} {
			run := func(command string, content []byte) result {
				path := filepath.Join(dir, "a.zip")
				noError(t, os.WriteFile(path, content, 0o600))
				if command == "verify" {
					return shardfs(t, command, path)
				}
				return shardfs(t, command, "--to", filepath.Join(t.TempDir(), "out"), path)
			}
			sound := zipOf(t, c.files, method)
			// The name comes last in the directory, 30 bytes after the entry's CRC.
			damaged := bytes.Clone(sound)
			damaged[bytes.LastIndex(damaged, []byte(c.large))-30] ^= 1
			for _, command := range c.commands {
				run(command, sound).succeeded(t)
				if got := run(command, damaged); got.status != 1 || !strings.Contains(got.stdout+got.stderr, "CRC-32") {
					t.Errorf("%s of %s in method %d gives %+v", command, c.large, method, got)
				}
			}
		}
	}
}

// indexSize returns the size of the index at the end of a chunk pack, which it finds by its checksum.
func indexSize(t *testing.T, pack []byte) int {
	end := len(pack) - 4
	for size := 16; size <= end; size += 16 {
		if crc32.Checksum(pack[end-size:end], crc32.MakeTable(crc32.Castagnoli)) == binary.LittleEndian.Uint32(pack[end:]) {
			return size + 4
		}
	}
	t.Fatal("the chunk pack has no index")
	return 0
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	w.sent.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}

func TestAMountFetchesLittleOfALargeStoredEntry(t *testing.T) {
	server := remotetest.NewWeb(t, remotetest.Files{"a.zip": zipOf(t, remotetest.Files{"f.h5": paddedHDF5(t, 32<<20)}, zip.Store)})
	var sent atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(countingWriter{w, &sent}, r)
	})
	point := newUser(t, server).mount(server.URL + "/a.zip")
	if got := loadFlat[int32](t, point, "arrays/a/f/zstd.npy"); len(got) != 600 || got[1] != -99 || sent.Load() > 2<<20 {
		t.Errorf("got %d elements for %d bytes", len(got), sent.Load())
	}
}
