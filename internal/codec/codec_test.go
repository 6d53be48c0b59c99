package codec

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

var plain = []byte(strings.Repeat("abc", 100))

type sample struct {
	name     string
	decode   Func
	packed   []byte
	rawBlock bool // it cannot tell a small dst from damage
}

func samples(t testing.TB) []sample {
	stream := func(wrap func(io.Writer) io.WriteCloser) []byte {
		var packed bytes.Buffer
		w := wrap(&packed)
		_, err := w.Write(plain)
		if flusher, ok := w.(*zstd.Encoder); ok {
			err = errors.Join(err, flusher.Flush()) // so that the frame does not declare its size
		}
		if err = errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		return packed.Bytes()
	}
	newZstd := func(w io.Writer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<10))
		return encoder
	}
	block := make([]byte, lz4.CompressBlockBound(len(plain)))
	n, _ := lz4.CompressBlock(plain, block, nil)
	bz2, _ := hex.DecodeString("425a68393141592653598b9daea500003181003800200030cc0529a622e22c45e2ee48a70a121173b5d4a0")
	return []sample{
		{name: "zlib", decode: Zlib, packed: stream(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })},
		{name: "gzip", decode: Gzip, packed: stream(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
		{name: "bz2", decode: Bzip2, packed: bz2},
		{name: "zstd", decode: Zstd, packed: newZstd(nil).EncodeAll(plain, nil)},
		{name: "zstd in two frames", decode: Zstd, packed: newZstd(nil).EncodeAll(plain[7:], newZstd(nil).EncodeAll(plain[:7], nil))},
		{name: "zstd without a size", decode: Zstd, packed: stream(func(w io.Writer) io.WriteCloser { return newZstd(w) })},
		{name: "snappy", decode: Snappy, packed: s2.EncodeSnappy(nil, plain)},
		{name: "lz4", decode: LZ4, packed: block[:n], rawBlock: true},
		// Three literals, 296 bytes from three back, and one literal.
		{name: "blosclz", decode: BloscLZ, packed: []byte("\x22abc\xe0\xff\x20\x02\x00c"), rawBlock: true},
	}
}

func TestDecoders(t *testing.T) {
	for _, s := range samples(t) {
		t.Run(s.name, func(t *testing.T) {
			dst := make([]byte, len(plain)+1)
			for range 2 { // the second time with a pooled decoder
				if err := Exact(s.decode, dst[:len(plain)], s.packed); err != nil || !bytes.Equal(dst[:len(plain)], plain) {
					t.Fatalf("got %q, error %v", dst, err)
				}
				for cut := range s.packed {
					if Exact(s.decode, dst[:len(plain)], s.packed[:cut]) == nil {
						t.Errorf("accepted the first %d bytes", cut)
					}
				}
			}
			if err := Exact(s.decode, dst, s.packed); err == nil || !strings.Contains(err.Error(), "300 bytes where 301") {
				t.Errorf("with room to spare: %v", err)
			}
			if _, err := s.decode(dst[:100], s.packed); err == nil || !s.rawBlock && !errors.Is(err, ErrTooLong) {
				t.Errorf("with too little room: %v", err)
			}
		})
	}
}

func TestBloscLZReachesFarBack(t *testing.T) {
	// "xyz", 9,000 more of "z", and three bytes from 9,003 back.
	packed := "\x02xyz\xe0" + strings.Repeat("\xff", 35) + "\x42\x00" + "\x3f\xff\x03\x2b"
	want := "xyz" + strings.Repeat("z", 9000) + "xyz"
	got := make([]byte, len(want))
	if err := Exact(BloscLZ, got, []byte(packed)); err != nil || string(got) != want {
		t.Errorf("ends in %q, error %v", got[len(got)-4:], err)
	}
}

// FuzzDecoders checks that no input makes a decoder write past its buffer.
func FuzzDecoders(f *testing.F) {
	all := samples(f)
	for i, s := range all {
		f.Add(uint8(i), uint16(len(plain)), s.packed)
	}
	f.Fuzz(func(t *testing.T, which uint8, size uint16, packed []byte) {
		buffer := make([]byte, int(size)+Slack)
		n, err := all[int(which)%len(all)].decode(buffer[:size], packed)
		if err == nil && n > int(size) || !bytes.Equal(buffer[size:], make([]byte, Slack)) {
			t.Errorf("went past %d bytes, and returned %d", size, n)
		}
	})
}
