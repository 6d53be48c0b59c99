package npy_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

func TestFileEqualsWhatNumPySaved(t *testing.T) {
	for name, like := range map[string]struct {
		dtype npy.DType
		shape []int64
	}{"acts.npy": {array.Float16, []int64{24, 4, 16}}, "ids.npy": {array.Int64, []int64{24}}} {
		saved, err := os.ReadFile("../testdata/acts/toy/sentiment/train/" + name)
		if err != nil {
			t.Fatal(err)
		}
		file := npy.NewFile(array.Of(like.dtype, like.shape, saved[128:]))
		// TestReader reads in pieces that split elements, and at every offset.
		if err := iotest.TestReader(io.NewSectionReader(file, 0, file.Size()), saved); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// The sizes are those that np.save writes.
func TestHeaderPadding(t *testing.T) {
	ones := func(n int) []int64 { return append([]int64{0}, slices.Repeat([]int64{1}, n-1)...) }
	for axes, want := range map[int]int64{1: 128, 14: 128, 15: 192, 16: 192, 32: 192} {
		if got := npy.NewFile(array.Of[byte](array.Float64, ones(axes), nil)).Size(); got != want {
			t.Errorf("the header of %d axes has %d bytes, want %d", axes, got, want)
		}
	}
}

func TestDTypeSpellings(t *testing.T) {
	for descr, want := range map[string]string{
		"<i1": "|i1", ">f8": "<f8", "|b1": "|b1", "<U3": "<U3", "|S5": "|S5", "<M8[1s]": "<M8[s]", ">m8[10ns]": "<m8[10ns]", "<M8": "<M8",
	} {
		dtype, big, err := npy.ParseDType(descr)
		if err != nil || dtype.String() != want || big != strings.HasPrefix(descr, ">") {
			t.Errorf("%s parses as %v, %v, %v", descr, dtype, big, err)
		}
	}
	for _, descr := range []string{"", "|O", "<f16", "<i3", "|V8", "<U0", "<U99999999", "<f8[s]"} {
		if _, _, err := npy.ParseDType(descr); err == nil {
			t.Errorf("%q is accepted", descr)
		}
	}
}

func TestSwapTurnsEachPartOfAComplexNumber(t *testing.T) {
	data := []byte{1, 2, 3, 4, 5, 6, 7, 8}
	npy.DType{Kind: npy.Complex, Size: 8}.Swap(data)
	if !bytes.Equal(data, []byte{4, 3, 2, 1, 8, 7, 6, 5}) {
		t.Errorf("got %v", data)
	}
}

// The headers are those that np.save writes.
func TestHeadersOfStructuredTypes(t *testing.T) {
	var many []string
	for i := range 4000 {
		many = append(many, fmt.Sprint("field", i))
	}
	for _, c := range []struct {
		names []string
		start string
		size  int64
	}{
		{[]string{"é\t", "it's", `"'\`, "\u0085\u200b"}, "\x01\x00\xb6\x00{'descr': [('\xe9\\t', '|b1'), (\"it's\", '|b1'), ('\"\\'\\\\', '|b1'), ('\\x85\\u200b', '|b1')], ", 192},
		{[]string{"日本"}, "\x03\x00\x74\x00\x00\x00{'descr': [('日本', '|b1')], ", 128},
		{many, "\x02\x00", 86976},
	} {
		fields := make([]npy.Field, len(c.names))
		for i, name := range c.names {
			fields[i] = npy.Field{Name: name, Type: array.Bool}
		}
		dtype, err := npy.StructuredType(fields)
		if err != nil {
			t.Fatal(err)
		}
		file := npy.NewFile(array.Of[byte](dtype, []int64{0}, nil))
		header, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
		if err != nil || !bytes.HasPrefix(header, []byte("\x93NUMPY"+c.start)) || file.Size() != c.size {
			t.Errorf("got %d bytes: %.200q; error %v", file.Size(), header, err)
		}
	}
}
