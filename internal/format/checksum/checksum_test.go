package checksum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// file returns random content in pieces of the given sizes, and its table as
// it comes back from being stored.
func file(t rapid.TB, sizes ...int) ([]byte, *Table) {
	var content []byte
	table, random := &Table{}, rand.NewChaCha8([32]byte{})
	for _, size := range sizes {
		piece := make([]byte, size)
		_, _ = random.Read(piece)
		table.Add(piece)
		content = append(content, piece...)
	}
	list, err := ParseList(List{"empty": {}, "a/b": table}.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return content, list["a/b"]
}

type countingReader struct {
	io.ReaderAt
	bytes int
}

func (r *countingReader) ReadAt(dst []byte, offset int64) (int, error) {
	r.bytes += len(dst)
	return r.ReaderAt.ReadAt(dst, offset)
}

func TestAFlippedBitFailsExactlyTheReadsOfItsPiece(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sound, table := file(t, rapid.SliceOfN(rapid.IntRange(1, 50), 1, 8).Draw(t, "pieces")...)
		content, flipped := slices.Clone(sound), rapid.IntRange(0, len(sound)-1).Draw(t, "flipped")
		content[flipped] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		from := rapid.IntRange(0, len(sound)-1).Draw(t, "from")
		to := rapid.IntRange(from+1, len(sound)).Draw(t, "to")

		counted := &countingReader{ReaderAt: bytes.NewReader(content)}
		r, _ := table.Reader(counted, int64(len(content)), "name")
		got := make([]byte, to-from)
		_, err := r.ReadAt(got, int64(from))
		start, end := int(table.start(table.pieceAt(int64(from)))), int(table.ends[table.pieceAt(int64(to-1))])
		if hit := start <= flipped && flipped < end; hit != errors.Is(err, ErrMismatch) || !hit && !bytes.Equal(got, sound[from:to]) {
			t.Fatalf("read %x with error %v; the file was written with %x", got, err, sound[from:to])
		}
		if counted.bytes != end-start {
			t.Fatalf("read %d bytes of the file, want %d", counted.bytes, end-start)
		}
		if err := r.Verify(); !errors.Is(err, ErrMismatch) {
			t.Fatalf("Verify returned %v", err)
		}
	})
}

func TestSoundFilesRead(t *testing.T) {
	for _, sizes := range [][]int{{}, {3, 100, 1}} {
		content, table := file(t, sizes...)
		r, _ := table.Reader(bytes.NewReader(content), int64(len(content)), "name")
		if err := iotest.TestReader(io.NewSectionReader(r, 0, int64(len(content))), content); err != nil {
			t.Error(err)
		}
		if _, err := table.Reader(bytes.NewReader(content), int64(len(content))+1, "name"); !errors.Is(err, ErrMismatch) {
			t.Errorf("a longer file gives %v", err)
		}
	}
	content, table := file(t, 5, 2*MaxPiece+1, MaxPiece-1, 7)
	counted := &countingReader{ReaderAt: bytes.NewReader(content)}
	r, _ := table.Reader(counted, int64(len(content)), "name")
	if err := r.Verify(); err != nil || counted.bytes != len(content) {
		t.Errorf("Verify read %d of %d bytes, with error %v", counted.bytes, len(content), err)
	}
}

func TestAChangedListIsRefused(t *testing.T) {
	_, table := file(t, 4, 9)
	stored := List{"a": table}.Bytes()
	for i := range stored {
		changed := slices.Clone(stored)
		changed[i] ^= 1 << (i % 8)
		for _, data := range [][]byte{changed, stored[:i]} {
			if _, err := ParseList(data); err == nil {
				t.Errorf("%q passes for %q", data, stored)
			}
		}
	}
}

func FuzzParseList(f *testing.F) {
	content, table := file(f, 4, 9)
	stored := List{"a": table}.Bytes()
	f.Add(stored[:len(stored)-4])
	f.Fuzz(func(t *testing.T, data []byte) {
		list, _ := ParseList(binary.LittleEndian.AppendUint32(slices.Clip(data), Sum(data)))
		for _, table := range list {
			r, _ := table.Reader(bytes.NewReader(content), table.Size(), "name")
			if r.Verify() == nil && table.Size() > int64(len(content)) {
				t.Errorf("%d bytes pass for %d", len(content), table.Size())
			}
		}
	})
}
