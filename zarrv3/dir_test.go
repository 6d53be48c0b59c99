package zarrv3_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"testing"

	"github.com/shardfs/shardfs/zarrv3"
)

func ExampleOpenDir() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	a, err := zarrv3.OpenDir(ctx, "../testdata/training.zarr/X", zarrv3.Options{CacheSize: 64 << 20})
	if err != nil {
		log.Panic(err)
	}
	rows := make([]byte, 2*6*5*a.DType().Size)
	fmt.Println(a.DType(), a.Shape(), a.Gather(rows, []int64{17, 3}))
	// Output: <f4 [100 6 5] <nil>
}

func TestRangesOutsideTheArrayAreRefused(t *testing.T) {
	a, err := zarrv3.OpenDir(t.Context(), "../testdata/training.zarr/X", zarrv3.Options{})
	if err != nil {
		t.Fatal(err)
	}
	row := make([]byte, 120)
	for i, err := range []error{
		a.Read(row, 2971), a.Read(row, -1), a.Read(row[:5], 0), a.Read(row, math.MaxInt64),
		a.Gather(row, []int64{100}), a.Gather(row, []int64{-1}), a.Gather(row, []int64{0, 1}),
		a.Visit(2999, 2, nil), a.Visit(0, -1, nil), a.Prefetch(1, math.MaxInt64, nil),
	} {
		if !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
	if err := errors.Join(a.Read(row, 2970), a.Read(nil, 3000), a.Gather(row, []int64{99})); err != nil {
		t.Error(err)
	}
}

func TestOpenDirWantsAnArray(t *testing.T) {
	_, none := zarrv3.OpenDir(t.Context(), t.TempDir(), zarrv3.Options{})
	if _, group := zarrv3.OpenDir(t.Context(), "../testdata/training.zarr", zarrv3.Options{}); group == nil || !errors.Is(none, fs.ErrNotExist) {
		t.Errorf("got %v for a group, and %v for an empty folder", group, none)
	}
}
