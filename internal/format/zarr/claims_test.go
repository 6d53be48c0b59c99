package zarr

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func TestAChunkTooSmallForItsClaimIsRefused(t *testing.T) {
	const size = 1<<30 - 4096
	length := fmt.Sprintf("[%d]", size)
	bloscFrame := "\x02\x01\x21\x04" + words[int32](size, size, 40, 20, 16) + strings.Repeat("\x00", 16)
	zstdFrame := "\x28\xb5\x2f\xfd\xa0" + words[int32](size) + "\x01\x00\x00"
	lz4Block := words[int32](size) + "\x10a"
	numbers := func(codecs string) string { return v3(length, length, `"uint8"`, "0", codecs) }
	text := func(codec string) string { return v3("[1]", "[1]", `"string"`, `""`, `"vlen-utf8", `+codec) }
	for name, c := range map[string]struct{ metadata, chunk, want string }{
		"blosc":            {numbers(`"bytes", "blosc"`), bloscFrame, "cannot decode to"},
		"blosc with lz4":   {numbers(`"bytes", "blosc"`), bloscFrame + noise(1<<16), "cannot decode to"},
		"zstd":             {numbers(`"bytes", "zstd"`), zstdFrame, "cannot decode to"},
		"lz4":              {numbers(`"bytes", "lz4"`), lz4Block, "cannot decode to"},
		"gzip":             {numbers(`"bytes", "gzip"`), noise(100), "cannot decode to"},
		"zlib":             {numbers(`"bytes", "zlib"`), noise(100), "cannot decode to"},
		"bz2":              {numbers(`"bytes", "bz2"`), noise(100), "cannot decode to"},
		"between codecs":   {numbers(`"bytes", "crc32c", "zstd", "crc32c"`), withCRC(zstdFrame), "cannot decode to"},
		"two compressors":  {numbers(`"bytes", "lz4", "gzip"`), noise(100), "cannot decode to"},
		"plain":            {numbers(`"bytes"`), "abc", "has 3 bytes where"},
		"in a pack":        {numbers(sharded(length, `"bytes", "zstd"`, checked, "end")), packOf(zstdFrame), "cannot decode to"},
		"index of a pack":  {numbers(sharded("[4096]", `"bytes"`, checked, "end")), noise(100), "too few for a shard index"},
		"entry of a pack":  {numbers(sharded(length, `"bytes"`, `"bytes"`, "end")), words[uint64](0, size), "outside the data"},
		"compressed pack":  {numbers(sharded(length, `"bytes"`, checked, "end") + `, "zstd"`), zstdFrame, "cannot decode to"},
		"text under blosc": {text(`"blosc"`), bloscFrame, "cannot decode to"},
		"text under zstd":  {text(`"zstd"`), zstdFrame, "cannot decode to"},
		"text under lz4":   {text(`"lz4"`), lz4Block, "cannot decode to"},
		"length of text":   {text(`"crc32c"`), withCRC(words[int32](1, size)), "is cut off"},
		"count of text":    {v3(length, length, `"string"`, `""`, `"vlen-utf8"`), words[int32](size, 0), "does not hold"},
	} {

		a, err := Open(newObjects("zarr.json", c.metadata, "c/0", c.chunk), "", cache.New(64<<20))
		if err == nil {
			err = a.Read(make([]byte, a.DType().Size), 0)
		}
		if err == nil || !strings.HasPrefix(err.Error(), "memory/c/0: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestTheMostCompressibleDataIsRead(t *testing.T) {
	zeros := make([]byte, 32<<20)
	var gzipped, zlibbed bytes.Buffer
	gzipWriter, _ := gzip.NewWriterLevel(&gzipped, gzip.BestCompression)
	zlibWriter, _ := zlib.NewWriterLevel(&zlibbed, zlib.BestCompression)
	_, gzipErr := gzipWriter.Write(zeros)
	_, zlibErr := zlibWriter.Write(zeros)
	block := make([]byte, lz4.CompressBlockBound(len(zeros)))
	blockSize, lz4Err := lz4.CompressBlock(zeros, block, nil)
	zstdWriter, zstdErr := zstd.NewWriter(nil)
	bz2, bz2Err := hex.DecodeString("425a6839314159265359a220a29a010101c000c000000820003080291b680201a20100e2ee48a70a121444145340") // from Python's bz2.compress
	if err := errors.Join(gzipErr, zlibErr, lz4Err, zstdErr, bz2Err, gzipWriter.Close(), zlibWriter.Close()); err != nil {
		t.Fatal(err)
	}
	// The smallest zstd frame there can be: blocks that each repeat one byte 2¹⁷ times.
	frame := "\x28\xb5\x2f\xfd\x00\x38" + strings.Repeat("\x02\x00\x10\x00", len(zeros)>>17-1) + "\x03\x00\x10\x00"
	for codecs, chunk := range map[string]string{
		`"gzip"`: gzipped.String(), `"zlib"`: zlibbed.String(), `"bz2"`: string(bz2), `"zstd"`: frame,
		`"lz4"`:          words(int32(len(zeros))) + string(block[:blockSize]),
		`"blosc"`:        "\x02\x01\x90\x01" + words(int32(len(zeros)), int32(len(zeros)), int32(24+len(frame)), 20, int32(len(frame))) + frame,
		`"zstd", "zstd"`: string(zstdWriter.EncodeAll([]byte(frame), nil)),
	} {
		length := fmt.Sprintf("[%d]", len(zeros))
		got, err := readAll(newObjects("zarr.json", v3(length, length, `"uint8"`, "1", `"bytes", `+codecs), "c/0", chunk))
		if err != nil || !bytes.Equal(got, zeros) {
			t.Errorf("%s in %d bytes: error %v", codecs, len(chunk), err)
		}
	}
}

func textChunk(values ...string) string {
	chunk := words(uint32(len(values)))
	for _, value := range values {
		chunk += words(uint32(len(value))) + value
	}
	return chunk
}

// openInDir writes objects into a folder, and opens the array there.
func openInDir(t *testing.T, s *memoryObjects) *Array {
	t.Helper()
	dir := t.TempDir()
	for key, content := range s.byKey {
		path := filepath.Join(dir, key)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	a, err := OpenFolder(sourcetest.Open(t, dir, 64<<20))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestTheWidthOfSparseTextTakesOnlyItsStoredChunks(t *testing.T) {
	s := newObjects("zarr.json", v3("[1073741824]", "[1]", `"string"`, `"ab"`, `"vlen-utf8"`),
		"c/1000000000", textChunk("größe"), "c/007", textChunk("not a chunk's key"), "c/1073741824", textChunk("beyond the shape"))
	a, got := openInDir(t, s), make([]byte, 2*5*4)
	if err := a.Read(got, 999_999_999); err != nil || string(got) != words([]rune("ab\x00\x00\x00größe")...) {
		t.Errorf("got %q of type %v; error %v", got, a.DType(), err)
	}
	if _, err := Open(s, "", cache.New(64<<20)); err == nil || !strings.Contains(err.Error(), "are absent, over the limit") || s.opens.Load() > 2*maxAbsentObjects {
		t.Errorf("objects that cannot be listed give %v after %d opens", err, s.opens.Load())
	}
}

func TestTheWidthOfText(t *testing.T) {
	const fill = `"fill"`
	plain := v3("[3]", "[2]", `"string"`, fill, `"vlen-utf8"`)
	packed := v3("[3]", "[6]", `"string"`, fill, sharded("[2]", `"vlen-utf8"`, `"bytes"`, "end"))
	nested := v3("[1073741824]", "[1073741824]", `"string"`, fill, sharded("[4194304]", sharded("[1]", `"vlen-utf8"`, checked, "end"), `"bytes"`, "end"))
	first, edge, gap := textChunk("a", "éé"), textChunk("b", "padding"), words[uint64](absent, absent)
	entries := words(0, uint64(len(first)), uint64(len(first)), uint64(len(edge)))
	for name, c := range map[string]struct {
		objects *memoryObjects
		want    int
	}{
		"padding and an unused fill value": {newObjects("zarr.json", plain, "c/0", first, "c/1", edge), 2},
		"an absent chunk":                  {newObjects("zarr.json", plain, "c/0", first), 4},
		"a gap beyond the edge":            {newObjects("zarr.json", packed, "c/0", first+edge+entries+gap), 2},
		"a gap in a pack":                  {newObjects("zarr.json", packed, "c/0", first+entries[:entrySize]+gap+gap), 4},
		"absent packs in a pack":           {newObjects("zarr.json", nested, "c/0", strings.Repeat(gap, 256)), 4},
	} {
		for _, a := range []*Array{mustOpen(t, c.objects, ""), openInDir(t, c.objects)} {
			if err := a.Read(make([]byte, 3*a.DType().Size), 0); err != nil || a.DType() != array.TextType(c.want) {
				t.Errorf("%s: the type is %v, want a width of %d; error %v", name, a.DType(), c.want, err)
			}
		}
	}
}

func TestTextThatHasOutgrownItsWidthIsStale(t *testing.T) {
	// An array remembers the versions of only its first objects.
	const last = 2 * maxVersions
	for name, change := range map[string]func(objects map[string][]byte, key string){
		"longer": func(objects map[string][]byte, key string) { objects[key] = []byte(textChunk("ab")) },
		"gone":   func(objects map[string][]byte, key string) { delete(objects, key) },
	} {
		s := newObjects("zarr.json", v3(fmt.Sprintf("[%d]", last+1), "[1]", `"string"`, `"fill"`, `"vlen-utf8"`))
		for i := range last + 1 {
			s.byKey[fmt.Sprint("c/", i)] = []byte(textChunk("a"))
		}
		a, err := Open(s, "", cache.New(0))
		if err != nil {
			t.Fatal(err)
		}
		change(s.byKey, fmt.Sprint("c/", last))
		if err := a.Read(make([]byte, 4), last); !errors.Is(err, source.ErrStale) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
