package zarr

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

func TestReadsWhatZarrPythonReads(t *testing.T) {
	s, paths := layouts(t)
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			a, want := mustOpen(t, s, path), s.byKey[path+".npy"]
			file := npy.NewFile(a)
			if got, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size())); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("differs; error %v", err)
			}
			var visited []byte
			err := a.Visit(0, array.Count(a.Shape()), func(_ int64, data []byte) { visited = append(visited, data...) })
			if err != nil || !bytes.Equal(visited, want[bytes.IndexByte(want, '\n')+1:]) {
				t.Errorf("differs when visited; error %v", err)
			}
		})
	}
}

func TestGatherLeavesTheRestOfItsBufferAlone(t *testing.T) {
	a := mustOpen(t, newObjects(".zarray", v2(`">u2"`, "0", "null"), "0", "abcdefgh"), "")
	dst := []byte("....rest")
	if err := a.Gather(dst, []int64{3, 0}); err != nil || string(dst) != "hgbarest" {
		t.Errorf("got %q, %v", dst, err)
	}
}

func withCRC(data string) string {
	return data + words(crc32.Checksum([]byte(data), crc32.MakeTable(crc32.Castagnoli)))
}

// packOf packs chunks with their index and its checksum at the end.
func packOf(chunks ...string) string {
	var data, index string
	for _, chunk := range chunks {
		data, index = data+chunk, index+words(uint64(len(data)), uint64(len(chunk)))
	}
	return data + withCRC(index)
}

// frameOf returns a Blosc frame whose blocks did not shrink.
func frameOf(data string, blockSize int) string {
	blocks := len(data) / blockSize
	var starts, body string
	for i := range blocks {
		starts += words(int32(16 + 4*blocks + len(body)))
		body += words(int32(blockSize)) + data[i*blockSize:][:blockSize]
	}
	return "\x02\x01\x30\x01" + words(int32(len(data)), int32(blockSize), int32(16+len(starts)+len(body))) + starts + body
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

const checked = `"bytes", "crc32c"`

func TestReadsNoMoreThanItMust(t *testing.T) {
	data := noise(1 << 20)
	plainFrame := "\x02\x01\x03\x04" + words(int32(len(data)), 4096, int32(16+len(data))) + data
	for name, c := range map[string]struct {
		length, chunkLength, codecs string
		chunk                       string
		first, again                string
	}{
		"small shard":     {"[2048]", "[1024]", `"bytes"`, data[:1024], "1 opens, 1 reads, 2 KiB", "0 opens, 0 reads, 0 KiB"},
		"plain chunk":     {"[2097152]", "[1048576]", `"bytes"`, data, "1 opens, 2 reads, 0 KiB", "0 opens, 1 reads, 0 KiB"},
		"plain frame":     {"[2097152]", "[1048576]", `"bytes", "blosc"`, plainFrame, "1 opens, 3 reads, 0 KiB", "0 opens, 1 reads, 0 KiB"},
		"small frame":     {"[409600]", "[204800]", `"bytes", "blosc"`, frameOf(data[:200<<10], 100<<10), "1 opens, 2 reads, 200 KiB", "0 opens, 0 reads, 0 KiB"},
		"block of frames": {"[2097152]", "[1048576]", `"bytes", "blosc"`, frameOf(data, 128<<10), "1 opens, 3 reads, 128 KiB", "0 opens, 0 reads, 0 KiB"},
	} {
		codecs := sharded(c.chunkLength, c.codecs, checked, "end")
		s := newObjects("zarr.json", v3(c.length, c.length, `"uint8"`, "0", codecs), "c/0", packOf(c.chunk, c.chunk))
		a, got := mustOpen(t, s, ""), make([]byte, 10)
		s.cost()
		if inputs, _ := a.Inputs(5, 10); inputs.ModTime().Unix() != int64(len(s.byKey["c/0"])) || s.reads.Load() > 0 {
			t.Errorf("%s: the time is %v after %d reads", name, inputs.ModTime(), s.reads.Load())
		}
		for _, want := range []string{c.first, c.again} {
			if err := a.Read(got, 5); err != nil || string(got) != data[5:15] {
				t.Errorf("%s: differs; error %v", name, err)
			}
			if cost := s.cost(); cost != want {
				t.Errorf("%s: took %s, want %s", name, cost, want)
			}
		}
	}
}

func TestNamesDamage(t *testing.T) {
	ofBytes := func(codecs string) string { return v3("[4]", "[4]", `"uint8"`, "0", codecs) }
	var (
		shard     = ofBytes(sharded("[2]", `"bytes"`, checked, "end"))
		unchecked = ofBytes(sharded("[2]", `"bytes"`, `"bytes"`, "end"))
		text      = v3("[1]", "[1]", `"string"`, `""`, `"vlen-utf8"`)
		exIndex   = words[uint32](2, 1, 0, 1, 1) + words[uint64](0, 2, 2, 2)
	)
	for _, c := range []struct{ metadata, chunk, want string }{
		{ofBytes(`"bytes"`), "abc", "has 3 bytes where 4"},
		{ofBytes(`"bytes"`), "", "has 0 bytes where 4"},
		{ofBytes(`"bytes", "zstd"`), "", "is empty"},
		{ofBytes(`"bytes", "zstd"`), "not zstd", "zstd data"},
		{ofBytes(`"bytes", "gzip"`), noise(1 << 17), "where at most"},
		{ofBytes(`"bytes", "blosc"`), frameOf("abc", 3), "decodes to 3 bytes where 4"},
		{ofBytes(`"bytes", "blosc"`), frameOf("abcde", 5), "more bytes than expected"},
		{ofBytes(`"bytes", "numcodecs.lz4"`), words[uint64](4) + "\x40abcd", "ExZarr"},
		{ofBytes(checked), "x" + withCRC("abcd")[1:], "checksum mismatch"},
		{shard, "", "too few for a shard index"},
		{shard, packOf("ab", "cd")[:39], "shard index: checksum mismatch"},
		{shard, packOf("ab", "c"), "at byte 2: has 1 bytes where 2"},
		{shard, packOf("ab", "cd")[1:], "outside the data"},
		{unchecked, "abcd" + words[int64](0, 2, -1, 2), "outside the data"},
		{unchecked, "abcd" + words[int64](0, 2, 2, -1), "outside the data"},
		{unchecked, "abcd" + exIndex + words[uint64](52), "ExZarr"},
		{shard, "abcd" + withCRC(exIndex) + words[uint64](56), "ExZarr"},
		{ofBytes(sharded("[2]", `"bytes"`, `"bytes"`, "start")), words[uint64](52) + exIndex + "abcd", "ExZarr"},
		{text, words[uint32](2, 0, 0), "does not hold 1 strings"},
		{text, words[uint32](1, 9) + "abc", "string 0 is cut off"},
		{text, words[uint32](1, 1) + "\xff", "not UTF-8"},
	} {
		_, err := readAll(newObjects("zarr.json", c.metadata, "c/0", c.chunk))
		if err == nil || !strings.HasPrefix(err.Error(), "memory/c/0: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

type lossyObjects struct{ *memoryObjects }

var errLost = errors.New("lost")

func (s lossyObjects) Open(key string) (Object, error) {
	object, err := s.memoryObjects.Open(key)
	if err != nil {
		return nil, errLost
	}
	return object, nil
}

func TestOnlyAMissingObjectIsAbsent(t *testing.T) {
	s := newObjects("zarr.json", v3("[2]", "[2]", `"uint8"`, "7", `"bytes"`))
	if got, err := readAll(s); err != nil || string(got) != "\a\a" {
		t.Errorf("got %q, error %v", got, err)
	}
	if _, err := readAll(lossyObjects{s}); !errors.Is(err, errLost) {
		t.Errorf("got %v, want the error of Open", err)
	}
	if _, err := readAll(newObjects()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without metadata: %v", err)
	}
}

func TestRefusesAnObjectThatWasReplaced(t *testing.T) {
	for name, replace := range map[string]func(objects map[string][]byte){
		"rewritten": func(objects map[string][]byte) { objects["c/0"] = []byte(frameOf("cd", 1)) },
		"removed":   func(objects map[string][]byte) { delete(objects, "c/0") },
	} {
		s := newObjects("zarr.json", v3("[2]", "[2]", `"uint8"`, "0", `"bytes", "blosc"`), "c/0", frameOf("ab", 2))
		a, err := Open(s, "", cache.New(0))
		if err = errors.Join(err, a.Read(make([]byte, 1), 0)); err != nil {
			t.Fatal(err)
		}
		replace(s.byKey)
		if err := a.Read(make([]byte, 1), 1); !errors.Is(err, source.ErrStale) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	s, c := newObjects("zarr.json", v3("[4096]", "[4096]", `"int32"`, "0", sharded("[64]", `"bytes", "blosc"`, checked, "end"))), cache.New(0)
	for b.Loop() {
		if _, err := Open(s, "", c); err != nil {
			b.Fatal(err)
		}
	}
}
