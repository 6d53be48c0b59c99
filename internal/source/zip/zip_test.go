package zip

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

var methods = map[string]uint16{"stored": zip.Store, "deflated": zip.Deflate}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A member is written as it is if its header has a packed size.
type member struct {
	zip.FileHeader
	data []byte
}

func named(name string, method uint16, data []byte) member {
	return member{zip.FileHeader{Name: name, Method: method}, data}
}

func zipOf(t testing.TB, members ...member) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	w.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) { return flate.NewWriter(to, flate.BestSpeed) })
	for _, m := range members {
		create := w.CreateHeader
		if m.CompressedSize64 > 0 {
			create = w.CreateRaw
		}
		to, err := create(&m.FileHeader)
		must(t, err)
		_, err = to.Write(m.data)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// noise is deflated to about half.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for i := range data {
		data[i] &= 15
	}
	return data
}

type opened struct {
	*Archive
	root    source.Path
	path    string
	storage *sourcetest.Faulty
	reads   func() int64 // of the zip file
}

func tryOpen(t *testing.T, content []byte, cacheSize int64) (opened, error) {
	path := filepath.Join(t.TempDir(), "a.zip")
	must(t, os.WriteFile(path, content, 0o644))
	return openPath(t, path, cacheSize)
}

func openPath(t *testing.T, path string, cacheSize int64) (opened, error) {
	at, storage := sourcetest.OpenFaulty(t, path, cacheSize)
	file, err := at.Open()
	must(t, err)
	a, err := Open(file, at.Cache())
	return opened{a, at.Nest(a, "a"), path, storage, func() int64 { return at.Source().Counts().Reads }}, err
}

func open(t *testing.T, content []byte) opened {
	o, err := tryOpen(t, content, 8<<20)
	must(t, err)
	return o
}

func (o opened) read(name string) ([]byte, error) {
	data, _, err := o.root.Join(name).ReadFile(1 << 26)
	return data, err
}

// walk returns the content of each file, or its error.
func (o opened) walk(t *testing.T, dir string, into map[string]string) map[string]string {
	entries, err := o.root.Join(dir).List()
	must(t, err)
	for _, e := range entries {
		if !fs.ValidPath(e.Name) || e.Name == "." || strings.Contains(e.Name, "/") {
			t.Fatalf("%q is listed", e.Name)
		}
		if name := dir + e.Name; e.IsDir {
			o.walk(t, name+"/", into)
		} else if data, err := o.read(name); err != nil {
			if into[name] = "error"; source.IsTemporary(err) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %v", name, err)
			}
		} else {
			into[name] = string(data)
		}
	}
	return into
}

func wantUnreadable(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, source.ErrUnreadable) || source.IsTemporary(err) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestConformance(t *testing.T) {
	for name, method := range methods {
		t.Run(name, func(t *testing.T) {
			sourcetest.Conformance(t, func(t *testing.T, files map[string][]byte) sourcetest.Storage {
				var members []member
				for name, data := range files {
					members = append(members, named(name, method, data))
				}
				return sourcetest.Storage{Backend: open(t, zipOf(t, members...)).Archive}
			})
		})
	}
}

func TestNames(t *testing.T) {
	var members []member
	for i, name := range []string{
		"twice", "./dot/a", "/rooted", `windows\b`, "two//slashes", "caf\x82", "dot.", "dot0", "twice",
		"../out", "dot/../twice", `..\out`, "nul\x00", strings.Repeat("n/", 3000) + "n", "dot",
	} {
		members = append(members, named(name, zip.Store, []byte(fmt.Sprint(i))))
	}
	unix, link := named(`back\slash`, zip.Store, []byte("u")), named("link", zip.Store, []byte("dot"))
	unix.SetMode(0o644)
	link.SetMode(fs.ModeSymlink)
	o := open(t, zipOf(t, append(members, unix, link, named("empty/", zip.Store, nil), named("./", zip.Store, nil))...))
	want := map[string]string{
		"twice": "8", "dot/a": "1", "rooted": "2", "windows/b": "3", "two/slashes": "4", "café": "5", "dot.": "6", "dot0": "7",
		`back\slash`: "u", "link": "error",
	}
	if got := o.walk(t, "", map[string]string{}); !maps.Equal(got, want) || len(o.Skipped) != 6 {
		t.Errorf("got %q, without %v", got, o.Skipped)
	}
	if entries, err := o.root.Join("empty").List(); err != nil || len(entries) > 0 {
		t.Errorf("an empty folder: got %v, %v", entries, err)
	}
	if _, err := o.read("link/a"); !errors.Is(err, source.ErrNotFetched) {
		t.Errorf("below a link: got %v", err)
	}
}

func TestOtherEntriesAreRefusedByName(t *testing.T) {
	for want, header := range map[string]zip.FileHeader{
		"encrypted":   {Flags: 1, UncompressedSize64: 4},
		"bzip2":       {Method: 12},
		"method 77":   {Method: 77},
		"cannot hold": {Method: zip.Deflate, UncompressedSize64: 1 << 63},
	} {
		header.Name, header.CompressedSize64 = "odd", 4
		o := open(t, zipOf(t, member{header, []byte("data")}, named("plain", zip.Store, []byte("text"))))
		_, err := o.read("odd")
		wantUnreadable(t, err, "a.zip/odd", want)
		if data, err := o.read("plain"); string(data) != "text" {
			t.Errorf("beside it: got %q, %v", data, err)
		}
	}
}

func TestDamageIsNoticed(t *testing.T) {
	for name, method := range methods {
		for _, size := range []int{5000, 3 * pageSize, maxCheckedSize + 1} {
			content := zipOf(t, named("x", method, noise(size)))
			content[len(content)/2] ^= 1
			o := open(t, content)
			_, err := o.read("x")
			wantUnreadable(t, err, "a.zip/x", "damaged")
			if size == 5000 || method == zip.Deflate && size < maxCheckedSize {
				file, err := open(t, content).root.OpenAt("x")
				must(t, err)
				if _, err = file.ReadAt(make([]byte, 1), 0); err == nil {
					t.Errorf("%s: a part of %d damaged bytes was served", name, size)
				}
			}
		}
	}
	whole := zipOf(t, named("x", zip.Store, noise(5000)))
	if _, err := tryOpen(t, whole[:len(whole)-10], 0); err == nil || source.IsTemporary(err) || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("without its end: got %v", err)
	}
}

func TestAChangedZipFileIsStale(t *testing.T) {
	for _, method := range methods {
		for _, size := range []int{5000, 3 * pageSize} {
			o := open(t, zipOf(t, named("x", method, noise(size))))
			before, err := o.root.Join("x").Version()
			must(t, err)
			must(t, os.WriteFile(o.path, zipOf(t, named("x", method, make([]byte, size))), 0o644))
			_, changed := o.read("x")
			again, err := openPath(t, o.path, 0)
			must(t, errors.Join(err, os.Remove(o.path)))
			o.CloseIdle()
			_, removed := o.read("x")
			if after, _ := again.root.Join("x").Version(); !errors.Is(changed, source.ErrStale) || !errors.Is(removed, source.ErrStale) || before.Check(after) == nil {
				t.Errorf("got %v and %v, and the version %v", changed, removed, after)
			}
		}
	}
}

func TestAFailureOfTheStoragePasses(t *testing.T) {
	want := noise(3 << 20)
	content := zipOf(t, named("x", zip.Deflate, want))
	for k, failed := int64(1), true; failed; k++ {
		o := open(t, content)
		var count atomic.Int64
		o.storage.Inject(func(sourcetest.Op) (fault sourcetest.Fault) {
			if count.Add(1) == k {
				fault.Err = io.ErrUnexpectedEOF // as a broken connection gives
			}
			return fault
		})
		_, err := o.read("x")
		if failed = count.Load() >= k; failed != source.IsTemporary(err) {
			t.Errorf("k=%d: got %v", k, err)
		}
		o.storage.Inject(nil)
		if got, err := o.read("x"); !bytes.Equal(got, want) {
			t.Errorf("k=%d: afterwards, got %v", k, err)
		}
	}
}

func TestReadsOfALargeDeflatedEntryAreLinear(t *testing.T) {
	want := noise(40<<20 + 77)
	content := zipOf(t, named("x", zip.Deflate, want))
	o, err := tryOpen(t, content, 0) // with no cache, only inflaters and checkpoints help
	must(t, err)
	file, err := o.root.OpenAt("x")
	must(t, err)
	readAt := func(off, length int) error {
		got := make([]byte, min(length, len(want)-off))
		if _, err := file.ReadAt(got, int64(off)); err != nil || !bytes.Equal(got, want[off:][:len(got)]) {
			return fmt.Errorf("wrong bytes at %d: %w", off, err)
		}
		return nil
	}
	before := o.reads()
	must(t, parallel.For(len(want)/pageSize+1, 1, func(i int) error { return readAt(i*pageSize, pageSize) }))
	if reads := o.reads() - before; reads > int64(len(content)/inputSize+2) {
		t.Errorf("one pass over %d bytes took %d reads", len(content), reads)
	}
	const tries = 40
	before = o.reads()
	must(t, parallel.For(tries, 4, func(i int) error { return readAt(rand.New(rand.NewPCG(1, uint64(i))).IntN(len(want)), 5000) }))
	if reads := o.reads() - before; reads > 2*tries {
		t.Errorf("%d reads at random took %d of the zip file", tries, reads)
	}
}

func TestAnEndlessBlockIsRefused(t *testing.T) {
	// One block with the fixed codes: a zero, and then copies of 258 bytes at distance 1.
	var packed []byte
	at := 0
	write := func(bits string) {
		for _, bit := range bits {
			if at%8 == 0 {
				packed = append(packed, 0)
			}
			packed[at/8] |= byte(bit-'0') << (at % 8)
			at++
		}
	}
	write("110" + "00110000")
	const copies = (maxBlockSize + 4*pageSize) / 258
	write(strings.Repeat("11000101"+"00000", copies) + "0000000")
	header := zip.FileHeader{Name: "x", Method: zip.Deflate, CompressedSize64: uint64(len(packed)), UncompressedSize64: 1 + 258*copies}
	file, err := open(t, zipOf(t, member{header, packed})).root.OpenAt("x")
	must(t, err)
	_, err = file.ReadAt(make([]byte, 1), file.Size()-1)
	wantUnreadable(t, err, "a block of over")
}

func TestManyEntriesTakeFewReads(t *testing.T) {
	members := make([]member, 70_000) // which takes zip64
	for i := range members {
		members[i] = named(fmt.Sprintf("c/%d/%d", i/100, i%100), zip.Store, []byte(fmt.Sprint(i)))
	}
	content := zipOf(t, members...)
	o := open(t, content)
	entries, err := o.root.Join("c").List()
	must(t, err)
	if data, err := o.read("c/699/99"); string(data) != "69999" || len(entries) != 700 || o.reads() != 3 {
		t.Errorf("got %q, %v and %d folders in %d reads", data, err, len(entries), o.reads())
	}
	binary.LittleEndian.PutUint64(content[bytes.LastIndex(content, []byte("PK\x06\x06"))+32:], maxEntries+1)
	if _, err := tryOpen(t, content, 0); !errors.Is(err, source.ErrTooLarge) {
		t.Errorf("over the limit: got %v", err)
	}
}

// A sparse skips zeros rather than write them.
type sparse struct{ *os.File }

var zeros = make([]byte, 1<<20)

func (s sparse) Write(data []byte) (int, error) {
	if !bytes.HasPrefix(zeros, data) {
		return s.File.Write(data)
	}
	_, err := s.Seek(int64(len(data)), io.SeekCurrent)
	return len(data), err
}

func TestEntriesBeyond4GiB(t *testing.T) {
	const size = 5 << 30
	out, err := os.Create(t.TempDir() + "/a.zip")
	must(t, err)
	w := zip.NewWriter(sparse{out})
	to, err := w.CreateRaw(&zip.FileHeader{Name: "huge", CompressedSize64: size + 3, UncompressedSize64: size + 3})
	for i := 0; i < size/len(zeros) && err == nil; i++ {
		_, err = to.Write(zeros)
	}
	must(t, err)
	_, err = to.Write([]byte("end"))
	must(t, err)
	to, err = w.Create("after")
	must(t, err)
	_, err = to.Write([]byte("text"))
	must(t, errors.Join(err, w.Close(), out.Close()))

	o, err := openPath(t, out.Name(), 0)
	must(t, err)
	huge, err := o.root.OpenAt("huge")
	must(t, err)
	end := make([]byte, 3)
	_, err = huge.ReadAt(end, size)
	if after, afterErr := o.read("after"); string(end) != "end" || string(after) != "text" {
		t.Errorf("got %q, %v and %q, %v", end, err, after, afterErr)
	}
}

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

// FuzzArchive wants every file that can be read to have a checksum of the directory.
func FuzzArchive(f *testing.F) {
	for _, method := range methods {
		f.Add(zipOf(f, named("a/b", method, noise(100)), named("a/", method, nil), named("../c", method, []byte("c"))))
	}
	f.Add(zipOf(f, named("large", zip.Deflate, make([]byte, 2*pageSize))))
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
		o := opened{Archive: a, root: at.Nest(a, "a")}
		for name, data := range o.walk(t, "", map[string]string{}) {
			if e := o.entries[o.search(name)]; data != "error" && data != "" && crc32.ChecksumIEEE([]byte(data)) != e.crc {
				t.Errorf("%s has wrong bytes", name)
			}
		}
	})
}
