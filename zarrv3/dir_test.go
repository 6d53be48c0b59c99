package zarrv3_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/zarrv3"
)

func ExampleOpenDir() {
	a, err := zarrv3.OpenDir(context.Background(), "../testdata/training.zarr/X", zarrv3.Options{CacheSize: 64 << 20})
	if err != nil {
		log.Fatal(err)
	}
	defer a.Close()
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
	_, group := zarrv3.OpenDir(t.Context(), "../testdata/training.zarr", zarrv3.Options{})
	if group == nil || !errors.Is(none, fs.ErrNotExist) {
		t.Errorf("got %v for a group, and %v for an empty folder", group, none)
	}
}

// openBelow counts the process's descriptors of files below dir.
func openBelow(dir string) (n int) {
	links, _ := filepath.Glob("/proc/self/fd/*") // the pattern is sound
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) {
			n++
		}
	}
	return n
}

func TestNoDescriptorOutlastsCloseOrAFailedOpen(t *testing.T) {
	group := t.TempDir()
	if err := os.CopyFS(group, os.DirFS("../testdata/training.zarr")); err != nil {
		t.Fatal(err)
	}
	if _, err := zarrv3.OpenDir(t.Context(), group, zarrv3.Options{}); err == nil || openBelow(group) > 0 {
		t.Errorf("a group gives %v, and leaves %d descriptors", err, openBelow(group))
	}
	for _, opts := range []zarrv3.Options{{}, {CacheSize: 1 << 20}} {
		a, err := zarrv3.OpenDir(t.Context(), group+"/X", opts)
		if err != nil {
			t.Fatal(err)
		}
		row := make([]byte, 120)
		if err := a.Read(row, 0); err != nil || openBelow(group) == 0 {
			t.Fatalf("a read gives %v, with %d descriptors", err, openBelow(group))
		}
		if err := errors.Join(a.Close(), a.Close()); err != nil || openBelow(group) > 0 {
			t.Errorf("Close gives %v, and leaves %d descriptors", err, openBelow(group))
		}
		if err := a.Read(row, 2970); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("a read after Close gives %v", err)
		}
	}
}
