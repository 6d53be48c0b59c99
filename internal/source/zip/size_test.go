package zip

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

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
	if reads := o.reads() - before; reads > int64(len(want)/pageSize+2) {
		t.Errorf("one pass over %d bytes took %d reads", len(content), reads)
	}
	const tries = 40
	before = o.reads()
	must(t, parallel.For(tries, 4, func(i int) error { return readAt(rand.New(rand.NewPCG(1, uint64(i))).IntN(len(want)), 5000) }))
	if reads := o.reads() - before; reads > tries*(minSpacing/pageSize+1) {
		t.Errorf("%d reads at random took %d of the zip file", tries, reads)
	}
}

func TestAReadInsideOneLongBlockStartsNearby(t *testing.T) {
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
	const copies = 20 << 20 / 258
	for range copies {
		write("11000101" + "00000")
	}
	write("0000000")
	header := zip.FileHeader{Name: "x", Method: zip.Deflate, CompressedSize64: uint64(len(packed)), UncompressedSize64: 1 + 258*copies}
	header.CRC32 = crc32.ChecksumIEEE(make([]byte, header.UncompressedSize64))
	o, err := tryOpen(t, zipOf(t, member{header, packed}), 0)
	must(t, err)
	file, err := o.root.OpenAt("x")
	must(t, err)
	_, err = file.ReadAt(make([]byte, 1), file.Size()-1)
	must(t, err)
	before := o.reads()
	_, err = file.ReadAt(make([]byte, 1), 10*minSpacing)
	if err != nil || o.reads() != before+1 {
		t.Errorf("got %v in %d reads", err, o.reads()-before)
	}
}

func TestManyEntriesTakeFewReads(t *testing.T) {
	members := make([]member, 70_000) // enough to need zip64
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

// A sparse is a writer that seeks over zeros in place of writing them.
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
