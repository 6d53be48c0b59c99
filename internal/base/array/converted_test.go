package array

import (
	"slices"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

func TestRecordsThatAreMostlyPaddingAreReadInPieces(t *testing.T) {
	const recordSize = 300 << 10
	conversion, err := FromRecords(recordSize, []StoredField{{Name: "n", Offset: 8, Conversion: AsStored(Int16, true)}})
	if err != nil {
		t.Fatal(err)
	}
	for _, width := range []int64{1, 3, 5} { // the rows of the last are larger than a piece
		stored := New(StringType(npy.Bytes, recordSize), []int64{9, width}, func(dst []byte, first int64) error {
			if len(dst) > 1<<20 {
				t.Errorf("a read of %d bytes", len(dst))
			}
			for ; len(dst) > 0; dst, first = dst[recordSize:], first+1 {
				dst[8], dst[9] = 0, byte(first)
			}
			return nil
		})
		rows := []int64{8, 0, 3, 3, 7}
		var want []int16
		for _, row := range rows {
			for column := range width {
				want = append(want, int16(row*width+column))
			}
		}
		got := make([]int16, len(want))
		if err := (&Converted{stored, conversion, cache.New(4 << 20)}).Gather(Bytes(got), rows); err != nil || !slices.Equal(got, want) {
			t.Errorf("rows of %d are %v; error %v", width, got, err)
		}
	}
}
