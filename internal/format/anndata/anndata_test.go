package anndata

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

var scratch = cache.New(8 << 20)

func vector[T array.Number](dtype npy.DType, values ...T) npy.Array {
	return array.Of(dtype, []int64{int64(len(array.Bytes(values)) / dtype.Size)}, values)
}

func readAll(a npy.Array, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	data := make([]byte, array.Count(a.Shape())*int64(a.DType().Size))
	return data, a.Read(data, 0)
}

func TestAnyRangeOfAMatrixAgreesWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows, width := rapid.SampledFrom([]int64{1, 5, rowBatch + 3}).Draw(t, "rows"), rapid.Int64Range(1, 9).Draw(t, "width")
		lengths := rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 1, 4, 40}), 1, 7).Draw(t, "lengths")
		want, indptr := make([]int16, rows*width), []int64{0}
		var (
			indices []int32
			data    []int16
		)
		for row := range rows {
			for range lengths[int(row)%len(lengths)] {
				column, value := int64(len(data)*len(data)/3)%width, int16(len(data)*7919)
				indices, data = append(indices, int32(column)), append(data, value)
				want[row*width+column] += value
			}
			indptr = append(indptr, int64(len(data)))
		}
		dense, err := CSR{"X", []int64{rows, width}, vector(array.Int64, indptr...), vector(array.Int32, indices...), vector(array.Int16, data...)}.Dense(scratch)
		if err != nil {
			t.Fatal(err)
		}
		first := rapid.IntRange(0, len(want)).Draw(t, "first")
		got := slices.Repeat([]int16{-1}, len(want)-first-rapid.IntRange(0, len(want)-first).Draw(t, "left"))
		if err := dense.Read(array.Bytes(got), int64(first)); err != nil || !slices.Equal(got, want[first:][:len(got)]) {
			t.Fatalf("a range differs; error %v", err)
		}
		got = make([]int16, 2*width)
		selection, err := dense.Select([]int64{0, rows - 1, 0}, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		buffer := make([]byte, selection.Size())
		if err := errors.Join(selection.Load(buffer), selection.Read(array.Bytes(got), buffer, width)); err != nil || !slices.Equal(got, slices.Concat(want[(rows-1)*width:], want[:width])) {
			t.Fatalf("selected rows differ; error %v", err)
		}
	})
}

func TestRepeatsAreAddedInTheirOwnType(t *testing.T) {
	for _, c := range []struct{ data, want npy.Array }{
		{vector[uint8](array.Bool, 1, 1), vector[uint8](array.Bool, 1)},
		{vector[uint16](array.Float16, 0x6800, 0x3c00), vector[uint16](array.Float16, 0x6800)}, // 2048 + 1
		{vector[float32](npy.DType{Kind: npy.Complex, Size: 8}, 1, 2, 3, 4), vector[float32](array.Float32, 4, 6)},
	} {
		got, err := readAll(CSR{"X", []int64{1, 1}, vector[int8](array.Int8, 0, 2), vector[int8](array.Int8, 0, 0), c.data}.Dense(scratch))
		if want, _ := readAll(c.want, nil); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s gives %x; error %v", c.data.DType(), got, err)
		}
	}
}

func TestDamagedMatrices(t *testing.T) {
	endless := array.New(array.Int8, []int64{1 << 40}, func(dst []byte, _ int64) error { clear(dst); return nil })
	two := vector[int8](array.Int8, 0, 1)
	for _, c := range []struct {
		indptr  []int64
		indices npy.Array
		want    string
	}{
		{[]int64{0, 2}, two, "do not make 2 rows"},
		{[]int64{0, 3, 2}, two, "indptr does not cut"},
		{[]int64{0, -1, 2}, two, "indptr does not cut"},
		{[]int64{1, 1, 2}, two, "indptr, of type <i8, runs from 1 to 2"},
		{[]int64{0, 1, 3}, two, "runs from 0 to 3, but data and indices have 2"},
		{[]int64{0, 1, 1}, two, "runs from 0 to 1, but data and indices have 2"},
		{[]int64{0, 1, 2}, vector[int8](array.Int8, 0, 2), "index outside its 2 columns"},
		{[]int64{0, 1, 2}, vector[int8](array.Int8, -1, 0), "index outside its 2 columns"},
		{[]int64{0, 1, 2}, vector[float32](array.Float32, 0, 1), "not integers"},
		{[]int64{0, 0, 1 << 40}, endless, "over the limit"},
	} {
		_, err := readAll(CSR{"X", []int64{2, 2}, vector(array.Int64, c.indptr...), c.indices, c.indices}.Dense(scratch))
		if err == nil || !strings.HasPrefix(err.Error(), "X: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAnIndptrThatOverflowedIsRefusedBeforeAnyRead(t *testing.T) {
	entries := vector(array.Int8, make([]int8, 300)...)
	for name, indptr := range map[string]npy.Array{
		"stuck":   vector[int8](array.Int8, 0, 100, 127, 127),
		"wrapped": vector[uint8](npy.DType{Kind: npy.Uint, Size: 1}, 0, 10, 20, 300-256),
	} {
		if _, err := (CSR{"X", []int64{3, 1}, indptr, entries, entries}).Dense(scratch); err == nil || !strings.Contains(err.Error(), "indptr") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestCategoriesOnManyPages(t *testing.T) {
	name := func(code int64) string { return fmt.Sprint("é", code) }
	categories, codes := array.Text([]int64{20_000}, name), []int16{9999, -1, 0, 5000, 5001, 9999}
	got, err := readAll(Categorical{"c", vector(array.Int16, codes...), categories}.Values(scratch))
	want, _ := readAll(array.Text([]int64{int64(len(codes))}, func(i int64) string {
		if codes[i] == missingCode {
			return ""
		}
		return name(int64(codes[i]))
	}), nil)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q; error %v", array.As[rune](got), err)
	}
	for _, code := range []int16{-2, 20_000} {
		if _, err := (Categorical{"c", vector(array.Int16, code), categories}).Values(scratch); err == nil || !strings.Contains(err.Error(), "outside its 20000") {
			t.Errorf("the code %d gives %v", code, err)
		}
	}
}

// FuzzParts checks that whatever can be read whole reads the same from its middle.
func FuzzParts(f *testing.F) {
	f.Add(uint8(3), []byte{0, 2, 2, 3}, []byte{2, 2, 0}, []byte{1, 2, 3})
	f.Fuzz(func(t *testing.T, width uint8, indptr, indices, data []byte) {
		var arrays []npy.Array
		if matrix, err := (CSR{"X", []int64{int64(len(indptr) - 1), int64(width)}, vector(array.Int8, indptr...), vector(array.Int8, indices...), vector(array.Int8, data...)}).Dense(scratch); err == nil {
			arrays = append(arrays, matrix)
		}
		if column, err := (Categorical{"c", vector(array.Int8, indices...), vector(array.Int8, data...)}).Values(scratch); err == nil {
			arrays = append(arrays, column)
		}
		for _, a := range arrays {
			whole, err := readAll(a, nil)
			middle := array.Count(a.Shape()) / 2
			rest := make([]byte, len(whole)-int(middle)*a.DType().Size)
			if again := a.Read(rest, middle); err == nil && (again != nil || !bytes.HasSuffix(whole, rest)) {
				t.Fatalf("a second read differs; error %v", again)
			}
		}
	})
}
