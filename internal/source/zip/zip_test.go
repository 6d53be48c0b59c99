package zip

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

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
		"back/slash": "u", "link": "error",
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

func from7Zip(t testing.TB) []byte {
	content, err := os.ReadFile("testdata/deflate64.zip")
	must(t, err)
	return content
}

func TestDeflate64From7Zip(t *testing.T) {
	var period []byte
	for i := range 20 {
		digest := sha256.Sum256([]byte{byte(i)})
		period = append(period, digest[:]...)
	}
	period = append(period, make([]byte, 60_000)...)
	o := open(t, from7Zip(t))
	for name, count := range map[string]int{"small": 2, "large": 10} {
		if got, err := o.read(name); err != nil || !bytes.Equal(got, bytes.Repeat(period, count)) || o.entries[o.search(name)].method != deflate64 {
			t.Errorf("%s differs; error %v", name, err)
		}
	}
}

func TestOtherEntriesAreRefusedByName(t *testing.T) {
	for want, header := range map[string]zip.FileHeader{
		"encrypted":   {Flags: 1, UncompressedSize64: 4},
		"bzip2":       {Method: 12},
		"method 77":   {Method: 77},
		"CRC-32":      {Method: zip.Deflate, CRC32: 1},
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
				_, err = file.ReadAt(make([]byte, 1), 0)
				if err == nil {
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
		failed = count.Load() >= k
		if failed != source.IsTemporary(err) {
			t.Errorf("k=%d: got %v", k, err)
		}
		o.storage.Inject(nil)
		if got, err := o.read("x"); !bytes.Equal(got, want) {
			t.Errorf("k=%d: afterwards, got %v", k, err)
		}
	}
}
