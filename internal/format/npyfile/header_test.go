package npyfile

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

func sample(t testing.TB) []byte {
	data, err := os.ReadFile("../../../testdata/acts/toy/sentiment/shifted/acts.npy")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(data []byte) (Header, error) { return ReadHeader(bytes.NewReader(data), int64(len(data))) }

func TestEveryTruncationIsRefused(t *testing.T) {
	data := sample(t)
	if h, err := read(data); err != nil || h.DType != array.Float16 || !slices.Equal(h.Shape, []int64{8, 4, 16}) || h.DataOffset != 128 {
		t.Fatalf("got %+v, %v", h, err)
	}
	for size := range data {
		if _, err := read(data[:size]); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("%d bytes give %v", size, err)
		}
	}
}

func TestAnAbsurdShapeIsRefused(t *testing.T) {
	data := bytes.Replace(sample(t), []byte("(8, 4, 16), }"+strings.Repeat(" ", 18)), []byte("(1152921504606846976, 4, 16), }"), 1)
	if _, err := read(data); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

// fileOf returns a file with a header of any text, and size bytes of data.
func fileOf(version byte, text string, size int) []byte {
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(text)))
	return slices.Concat([]byte(magic), []byte{version, 0}, length[:min(2*version, 4)], []byte(text), make([]byte, size))
}

var spellings = map[string]Header{
	"{'descr': '<f2', 'fortran_order': False, 'shape': (4, 2, 768)}   \n":          {DType: array.Float16, Shape: []int64{4, 2, 768}},
	`{"shape":(4,2,),"fortran_order":True,"descr":">i4"}`:                          {DType: array.Int32, Shape: []int64{4, 2}, BigEndian: true, Fortran: true},
	"{u'descr': u'=f8', u'fortran_order': True, u'shape': (10L,), }\n":             {DType: array.Float64, Shape: []int64{10}},
	" {\r\n\t'descr' : 'float32', # größe\n'fortran_order':False,'shape':( )}\n":   {DType: array.Float32},
	`{'shape': (1,), 'descr': '\x3cd', 'fortran_order': False, 'shape': (0x10,0)}`: {DType: array.Float64, Shape: []int64{16, 0}},
	"{'descr': '?', 'fortran_order': (False), 'shape': ((1_0), 3)}":                {DType: array.Bool, Shape: []int64{10, 3}},
	"{'descr': '<u1', 'fortran_order': False, 'shape': (3,)}" + strings.Repeat(" ", 9000): {
		DType: npy.DType{Kind: npy.Uint, Size: 1}, Shape: []int64{3},
	},
}

func TestAnySpellingInAnyVersion(t *testing.T) {
	for text, want := range spellings {
		for version := byte(1); version <= 3; version++ {
			size := int(array.Count(want.Shape)) * want.DType.Size
			file := fileOf(version, text, size)
			want.DataOffset = int64(len(file) - size)
			if got, err := read(file); err != nil || !cmp.Equal(got, want) {
				t.Errorf("%.80q in version %d gives %+v, %v", text, version, got, err)
			}
			if _, err := read(append(file, 0)); err == nil || !strings.Contains(err.Error(), "longer than its header says") {
				t.Errorf("%.80q with a byte more gives %v", text, err)
			}
		}
	}
}

func TestWrongHeadersAreRefused(t *testing.T) {
	with := func(descr, shape string) []byte {
		return fileOf(1, "{'descr': "+descr+", 'fortran_order': False, 'shape': "+shape+"}", 8)
	}
	for i, c := range []struct {
		file []byte
		want string
	}{
		{with("'<f2'", "(4)"), "is no dict of"},
		{with("'<f2'", "[4]"), "is no dict of"},
		{with("'<f2'", "(4,), 'more': 1"), "is no dict of"},
		{with("'<f2'", "(2 2)"), "no Python literal"},
		{with("'<f2'", "(4.0,)"), "no Python literal"},
		{with("'<f2'", "(04,)"), "no Python literal"},
		{with("'<f2'", "(4,)} {"), "no Python literal"},
		{with("'<f2'", strings.Repeat("(", 9999)), "no Python literal"},
		{with("'<f2'", "(True, 4)"), "not of integers"},
		{with("'<f2'", "(-2, -2)"), "negative"},
		{with("'|O'", "(1,)"), "holds a pickle"},
		{with("[('a', '<f2')]", "(4,)"), "with fields"},
		{with("'<V2'", "(4,)"), "V2"},
		{fileOf(4, "{}", 0), "version 4.0"},
		{fileOf(2, strings.Repeat(" ", maxHeaderSize+1), 0), "limit"},
		{[]byte("PK\x03\x04 and so on"), "does not start as"},
	} {
		if _, err := read(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("case %d gives %v, want %q", i, err, c.want)
		}
	}
}

// FuzzReadHeader checks that a valid header means the same when rewritten as np.save would.
func FuzzReadHeader(f *testing.F) {
	f.Add(sample(f))
	for text, h := range spellings {
		f.Add(fileOf(2, strings.TrimRight(text, " "), int(array.Count(h.Shape))*h.DType.Size))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := read(data)
		if err != nil {
			return
		}
		saved := npy.NewFile(array.Of(h.DType, h.Shape, data[h.DataOffset:]))
		again, err := ReadHeader(saved, saved.Size())
		if err != nil || again.DType != h.DType || !slices.Equal(again.Shape, h.Shape) || saved.Size()-again.DataOffset != int64(len(data))-h.DataOffset {
			t.Errorf("%+v in %d bytes comes back as %+v, %v", h, len(data), again, err)
		}
	})
}
