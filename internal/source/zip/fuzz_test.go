package zip

import (
	"archive/zip"
	"context"
	"hash/crc32"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
)

// An inMemory is the storage of one file. It spares the fuzzer the wait for the
// time of a new file to settle.
type inMemory struct {
	source.Backend
	content []byte
}

func (m inMemory) Open(context.Context, string) (source.Object, error) { return m, nil }
func (m inMemory) Locate(string) string                                { return "a.zip" }
func (m inMemory) CloseIdle()                                          {}
func (m inMemory) Info() source.Info                                   { return source.Info{Size: int64(len(m.content))} }

func (m inMemory) Read(_ context.Context, ranges []source.Range) (total int, _ error) {
	for _, r := range ranges {
		total += copy(r.Data, m.content[r.Offset:])
	}
	return total, nil
}

// FuzzArchive checks that every readable file matches a checksum in the directory.
func FuzzArchive(f *testing.F) {
	for _, method := range methods {
		f.Add(zipOf(f, named("a/b", method, noise(100)), named("a/", method, nil), named("../c", method, []byte("c"))))
	}
	f.Add(zipOf(f, named("large", zip.Deflate, make([]byte, 2*pageSize))))
	f.Add(from7Zip(f))
	f.Fuzz(func(t *testing.T, content []byte) {
		at := source.New(t.Context(), inMemory{content: content}, cache.New(0)).Root()
		defer at.Cache().Close()
		file, err := at.Open()
		if err != nil {
			return // it looks like a Git LFS pointer
		}
		a, err := Open(file, at.Cache())
		if source.IsTemporary(err) {
			t.Fatal(err)
		} else if err != nil {
			return
		}
		if err := a.CheckFirst(); source.IsTemporary(err) {
			t.Fatal(err)
		}
		o := opened{Archive: a, root: at.Nest(a, "a")}
		for name, data := range o.walk(t, "", map[string]string{}) {
			if e := o.entries[o.search(name)]; data != "error" && data != "" && crc32.ChecksumIEEE([]byte(data)) != e.crc {
				t.Errorf("%s has wrong bytes", name)
			}
		}
	})
}
