package inflate

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"
)

func member(t testing.TB, text string, header gzip.Header) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	w.Header = header
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func gzipSamples(t testing.TB) map[string][]byte {
	plain := member(t, "abcabcabc", gzip.Header{})
	header := slices.Clone(plain[:10])
	header[3] |= 1 << 1
	return map[string][]byte{
		"plain":           plain,
		"all fields":      member(t, "abcabcabc", gzip.Header{Name: "name", Comment: "comment", Extra: []byte{0, 1, 2}}),
		"header checksum": slices.Concat(binary.LittleEndian.AppendUint16(header, uint16(crc32.ChecksumIEEE(header))), plain[10:]),
		"three members":   slices.Concat(member(t, "abc", gzip.Header{}), member(t, "", gzip.Header{}), member(t, "abcabc", gzip.Header{})),
	}
}

func TestGzip(t *testing.T) {
	const want = "abcabcabc"
	for name, src := range gzipSamples(t) {
		got := make([]byte, len(want))
		for _, padding := range []string{"", "\x00\x00\x00"} {
			if n, err := Gzip(got, slices.Concat(src, []byte(padding))); err != nil || string(got[:n]) != want {
				t.Errorf("%s, padded with %q: got %q and %v", name, padding, got[:n], err)
			}
		}
		if _, err := Gzip(got, slices.Concat(src, []byte("x"))); err == nil {
			t.Errorf("%s: other data after the last member passes", name)
		}
		for i := range src {
			if n, err := Gzip(got, src[:i]); err == nil && n == len(want) {
				t.Errorf("%s: the first %d bytes pass", name, i)
			}
			src[i] ^= 0x40
			if n, err := Gzip(got, src); err == nil && (string(got[:n]) != want || i >= len(src)-8) {
				t.Errorf("%s: damage at byte %d passes", name, i)
			}
			src[i] ^= 0x40
		}
	}
}

// FuzzGzip checks that whatever the standard library decodes, Gzip decodes too.
func FuzzGzip(f *testing.F) {
	for _, src := range gzipSamples(f) {
		f.Add(src)
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		got := make([]byte, 1<<16)
		n, err := Gzip(got, src)
		r, wantErr := gzip.NewReader(bytes.NewReader(src))
		if wantErr != nil {
			return
		}
		want, wantErr := io.ReadAll(io.LimitReader(r, int64(len(got))))
		if wantErr == nil && len(want) < len(got) && (err != nil || !bytes.Equal(got[:n], want)) {
			t.Fatalf("got %d bytes and %v, want %d", n, err, len(want))
		}
	})
}
