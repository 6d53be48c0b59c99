package zip

import (
	"archive/zip"
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

func TestPiecesInAnyOrderGiveTheCRC(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := noise(rapid.IntRange(1, 3000).Draw(t, "size"))
		sum, seen := checksum{size: int64(len(data))}, make([]bool, len(data))
		for missing := 0; missing >= 0; missing = slices.Index(seen, false) {
			if sum.isComplete() {
				t.Fatalf("complete without byte %d", missing)
			}
			inside := rapid.OneOf(rapid.Just(missing), rapid.IntRange(0, len(data)-1)).Draw(t, "inside")
			start, end := max(inside-rapid.IntRange(0, 99).Draw(t, "before"), 0), min(inside+rapid.IntRange(1, 99).Draw(t, "after"), len(data))
			sum.add(int64(start), data[start:end])
			copy(seen[start:end], slices.Repeat([]bool{true}, end-start))
		}
		if want := crc32.ChecksumIEEE(data); !sum.isComplete() || sum.value != want {
			t.Fatalf("got %+v, want %08x", sum, want)
		}
	})
}

// damaged returns a zip file whose entry x decodes without error, but fails its CRC.
func damaged(t *testing.T, method uint16, data []byte) []byte {
	content := zipOf(t, named("x", method, data))
	const crcAt = 16
	content[bytes.LastIndex(content, []byte("PK\x01\x02"))+crcAt] ^= 1
	return content
}

func TestDamageIsNoticedInParallelPieces(t *testing.T) {
	const piece = 100_000
	data := noise(maxCheckedSize + piece)
	for _, method := range methods {
		file, err := open(t, damaged(t, method, data)).root.OpenAt("x")
		must(t, err)
		order := rand.New(rand.NewPCG(1, 2)).Perm(len(data)/piece + 1)
		wantUnreadable(t, parallel.For(len(order), 4, func(i int) error {
			_, err := file.ReadAt(make([]byte, min(piece, len(data)-order[i]*piece)), int64(order[i]*piece))
			return err
		}), "CRC-32")
		_, err = file.ReadAt(make([]byte, 1), 0)
		wantUnreadable(t, err, "CRC-32")
	}
}

func TestAPartIsCheckedOnlyOnRequest(t *testing.T) {
	data := noise(maxCheckedSize + 1)
	for name, method := range methods {
		for isSound, content := range map[bool][]byte{true: zipOf(t, named("x", method, data)), false: damaged(t, method, data)} {
			o := open(t, content)
			file, err := o.root.OpenAt("x")
			must(t, err)
			before, got := o.reads(), make([]byte, 10)
			_, err = file.ReadAt(got, 5)
			if err != nil || o.reads() != before+2 {
				t.Errorf("%s: got %v in %d reads", name, err, o.reads()-before)
			}
			// These leave more gaps than a checksum keeps track of.
			must(t, file.ReadStrided(make([]byte, 2*maxSpans), 8<<20, 1, 2))
			must(t, o.CheckFirst())
			_, err = file.ReadAt(got, 7)
			if !isSound {
				wantUnreadable(t, err, "a.zip/x", "CRC-32")
			} else if err != nil || !bytes.HasPrefix(data[7:], got) {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		}
	}
}

func TestADamagedNameFailsTheCheck(t *testing.T) {
	content := zipOf(t, named(`c\0`, zip.Store, []byte("a")), named("c/1", zip.Store, []byte("b")), named("caf\x82", zip.Store, nil))
	content[bytes.Index(content, []byte(`c\0`))+1], content[bytes.Index(content, []byte("caf"))+3] = '/', 0xe9
	must(t, open(t, content).CheckFirst())
	content[bytes.LastIndex(content, []byte("c/1"))+2] ^= 2
	wantUnreadable(t, open(t, content).CheckFirst(), "a.zip", `"c/1"`, `"c/3"`)
}

func TestDamageOnTheWayIsNotRemembered(t *testing.T) {
	want := noise(3 * pageSize)
	for name, method := range methods {
		storage := inMemory{content: zipOf(t, named("x", method, want))}
		at := source.New(t.Context(), storage, cache.New(8<<20)).Root()
		defer at.Cache().Close()
		file, err := at.Open()
		must(t, err)
		a, err := Open(file, at.Cache())
		must(t, err)
		o := opened{Archive: a, root: at.Nest(a, "a")}
		storage.content[1000] ^= 1
		_, err = o.read("x")
		wantUnreadable(t, err, "damaged")
		a.entries[0].large.retryAt = time.Time{}
		x, err := o.root.OpenAt("x")
		must(t, err)
		_, err = x.ReadAt(make([]byte, 1), 0)
		wantUnreadable(t, err, "damaged")

		storage.content[1000] ^= 1
		a.entries[0].large.retryAt = time.Time{}
		if got, err := o.read("x"); !bytes.Equal(got, want) {
			t.Errorf("%s: afterwards, got %v", name, err)
		}
	}
}
