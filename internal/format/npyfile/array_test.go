package npyfile

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/npy"
)

// save returns the file of an array in which each element is its own C-order index.
func save(a, b, c int64, bigEndian, fortran bool) []byte {
	order, descr := binary.AppendByteOrder(binary.LittleEndian), "<i4"
	if bigEndian {
		order, descr = binary.BigEndian, ">i4"
	}
	header := fmt.Sprintf("%-117s\n", fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%d, %d, %d), }",
		descr, map[bool]string{false: "False", true: "True"}[fortran], a, b, c))
	data := []byte("\x93NUMPY\x01\x00\x76\x00" + header)
	for n := range a * b * c {
		if fortran {
			n = n%a*b*c + n/a%b*c + n/a/b
		}
		data = order.AppendUint32(data, uint32(n))
	}
	return data
}

func TestAnyRangeInAnyOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.npy")
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.Int64Range(1, 7)
		a, b, c := length.Draw(t, "a"), length.Draw(t, "b"), length.Draw(t, "c")
		if err := os.WriteFile(path, save(a, b, c, rapid.Bool().Draw(t, "big"), rapid.Bool().Draw(t, "fortran")), 0o644); err != nil {
			t.Fatal(err)
		}
		file, err := Open(sourcetest.Open(t, path, 1<<20))
		if err != nil {
			t.Fatal(err)
		}
		check := func(served npy.Array, element func(i int64) int64) {
			total := array.Count(served.Shape())
			first := rapid.Int64Range(0, total-1).Draw(t, "first")
			want := make([]int32, rapid.Int64Range(1, total-first).Draw(t, "count"))
			for i := range want {
				want[i] = int32(element(first + int64(i)))
			}
			if got, err := array.Slice[int32](served, first, int64(len(want))); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
		check(file.Array(), func(i int64) int64 { return i })
		layer := rapid.Int64Range(0, b-1).Draw(t, "layer")
		check(file.Slice(layer), func(i int64) int64 { return (i/c*b+layer)*c + i%c })
	})
}
