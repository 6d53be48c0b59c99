package zarr

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
)

// memoryObjects keeps objects in memory, and counts operations. An object's time is its size in seconds.
type memoryObjects struct {
	byKey               map[string][]byte
	opens, reads, bytes atomic.Int64
}

func newObjects(keysAndValues ...string) *memoryObjects {
	s := &memoryObjects{byKey: map[string][]byte{}}
	for i := 0; i < len(keysAndValues); i += 2 {
		s.byKey[keysAndValues[i]] = []byte(keysAndValues[i+1])
	}
	return s
}

func (s *memoryObjects) Open(key string) (Object, error) {
	s.opens.Add(1)
	data, found := s.byKey[key]
	if !found {
		return nil, fs.ErrNotExist
	}
	return memoryObject{bytes.NewReader(data), s, key}, nil
}

// cost returns and resets the counts.
func (s *memoryObjects) cost() string {
	return fmt.Sprintf("%d opens, %d reads, %d KiB", s.opens.Swap(0), s.reads.Swap(0), s.bytes.Swap(0)>>10)
}

type memoryObject struct {
	*bytes.Reader
	objects *memoryObjects
	key     string
}

func (o memoryObject) Name() string       { return "memory/" + o.key }
func (o memoryObject) ModTime() time.Time { return time.Unix(o.Size(), 0) }

func (o memoryObject) ReadAt(dst []byte, offset int64) (int, error) {
	o.objects.reads.Add(1)
	o.objects.bytes.Add(int64(len(dst)))
	return o.Reader.ReadAt(dst, offset)
}

//go:embed testdata/layouts.zip
var layoutsZip []byte

// layouts returns the arrays that zarr-python wrote, and their paths.
func layouts(t testing.TB) (s *memoryObjects, paths []string) {
	archive, err := zip.NewReader(bytes.NewReader(layoutsZip), int64(len(layoutsZip)))
	if err != nil {
		t.Fatal(err)
	}
	s = newObjects()
	for _, file := range archive.File {
		if s.byKey[file.Name], err = fs.ReadFile(archive, file.Name); err != nil {
			t.Fatal(err)
		}
		if path, isExpectation := strings.CutSuffix(file.Name, ".npy"); isExpectation {
			paths = append(paths, path)
		}
	}
	return s, paths
}

func mustOpen(t rapid.TB, s Objects, path string) *Array {
	t.Helper()
	a, err := Open(s, path, cache.New(64<<20))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// readAll opens the array at the empty path, and reads it.
func readAll(s Objects) ([]byte, error) {
	a, err := Open(s, "", cache.New(64<<20))
	if err != nil {
		return nil, err
	}
	data := make([]byte, array.Count(a.Shape())*int64(a.DType().Size))
	return data, a.Read(data, 0)
}

// v3 returns the metadata of an array. Its arguments are JSON.
func v3(shape, chunkShape, dataType, fill, codecs string) string {
	return fmt.Sprintf(`{"zarr_format": 3, "node_type": "array", "shape": %s, "data_type": %s, "fill_value": %s,
		"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": %s}},
		"chunk_key_encoding": {"name": "default"}, "codecs": [%s]}`, shape, dataType, fill, chunkShape, codecs)
}

func v2(dtype, fill, compressor string) string {
	return fmt.Sprintf(`{"zarr_format": 2, "shape": [4], "chunks": [4], "order": "C", "filters": null,
		"dtype": %s, "fill_value": %s, "compressor": %s}`, dtype, fill, compressor)
}

func sharded(chunkShape, codecs, indexCodecs, location string) string {
	return fmt.Sprintf(`{"name": "sharding_indexed", "configuration":
		{"chunk_shape": %s, "codecs": [%s], "index_codecs": [%s], "index_location": %q}}`, chunkShape, codecs, indexCodecs, location)
}

func words[T array.Number](values ...T) string { return string(array.Bytes(values)) }
