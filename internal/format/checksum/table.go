// Package checksum keeps CRC-32C checksums of the pieces of files, so that a reader of a
// range can check it without reading the rest.
//
// The writer of a file chooses the pieces. If they start and end where reads will,
// checking reads no extra bytes.
package checksum

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/source"
)

// MaxPiece is the size of the largest piece.
const MaxPiece = 1 << 20

// ErrMismatch is wrapped by the error for a file that is not as it was written.
var ErrMismatch = errors.New("checksum mismatch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum returns the CRC-32C of data.
func Sum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// A Table has the checksums of one file. The zero Table describes an empty file.
type Table struct {
	ends []int64 // the offset at which each piece ends
	sums []uint32
}

// Add extends the file by data, as one piece unless that would exceed [MaxPiece].
func (t *Table) Add(data []byte) {
	for piece := range slices.Chunk(data, MaxPiece) {
		t.ends, t.sums = append(t.ends, t.Size()+int64(len(piece))), append(t.sums, Sum(piece))
	}
}

// Size returns the length of the file.
func (t *Table) Size() int64 { return t.start(len(t.ends)) }

func (t *Table) start(piece int) int64 {
	if piece == 0 {
		return 0
	}
	return t.ends[piece-1]
}

// pieceAt returns the piece that holds the byte at offset.
func (t *Table) pieceAt(offset int64) int {
	piece, _ := slices.BinarySearch(t.ends, offset+1)
	return piece
}

// A Reader gives the bytes that a file was written with, or an error.
type Reader struct {
	table *Table
	file  io.ReaderAt
	name  string
}

// Reader returns a reader that checks file against the table. size is the file's current
// size, and name starts each error message.
func (t *Table) Reader(file io.ReaderAt, size int64, name string) (*Reader, error) {
	if size != t.Size() {
		return nil, fmt.Errorf("%s: %w: it has %d bytes, but was written with %d", name, ErrMismatch, size, t.Size())
	}
	return &Reader{t, file, name}, nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// ReadAt implements [io.ReaderAt]. It reads the pieces that the range falls in,
// with one read of the file.
func (r *Reader) ReadAt(dst []byte, offset int64) (int, error) {
	t := r.table
	if offset < 0 {
		return 0, fmt.Errorf("%s: read at the negative offset %d", r.name, offset)
	}
	n := int(max(min(int64(len(dst)), t.Size()-offset), 0))
	if n > 0 {
		if err := r.read(dst[:n], offset); err != nil {
			return 0, err
		}
	}
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

func (r *Reader) read(dst []byte, offset int64) error {
	t := r.table
	first, last := t.pieceAt(offset), t.pieceAt(offset+int64(len(dst))-1)
	size := int(t.ends[last] - t.start(first))
	if size == len(dst) {
		return r.readPieces(dst, first)
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	if err := r.readPieces(*buffer, first); err != nil {
		return err
	}
	copy(dst, (*buffer)[offset-t.start(first):])
	return nil
}

// readPieces fills dst with whole pieces, and checks them. After a mismatch it reads
// them once more, since the first bytes may have been a corrupt response from a server.
func (r *Reader) readPieces(dst []byte, piece int) error {
	_, canForget := r.file.(source.Forgetter)
	if err := r.readOnce(dst, piece); !canForget || !errors.Is(err, ErrMismatch) {
		return err
	}
	return r.readOnce(dst, piece)
}

func (r *Reader) readOnce(dst []byte, piece int) error {
	t := r.table
	if n, err := r.file.ReadAt(dst, t.start(piece)); n < len(dst) && errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", r.name, io.ErrUnexpectedEOF)
	} else if n < len(dst) {
		return err
	}
	for ; len(dst) > 0; piece++ {
		start, end := t.start(piece), t.ends[piece]
		if Sum(dst[:end-start]) != t.sums[piece] {
			source.Forget(r.file, start, int64(len(dst)))
			return fmt.Errorf("%s: %w: bytes %d to %d have changed since they were written", r.name, ErrMismatch, start, end)
		}
		dst = dst[end-start:]
	}
	return nil
}

// Verify reads and checks the whole file.
func (r *Reader) Verify() error { return r.VerifyShown(nil) }

// VerifyShown is [Reader.Verify] with its progress shown on a bar, which may be nil.
func (r *Reader) VerifyShown(bar *progress.Bar) error {
	t := r.table
	transfer := bar.Transfer(t.Size())
	defer transfer.End()
	buffer := make([]byte, min(t.Size(), MaxPiece))
	for first := 0; first < len(t.ends); {
		next := t.pieceAt(t.start(first) + MaxPiece)
		pieces := buffer[:t.start(next)-t.start(first)]
		if err := r.readPieces(pieces, first); err != nil {
			return err
		}
		_, _ = transfer.Write(pieces) // it cannot fail
		first = next
	}
	return nil
}
