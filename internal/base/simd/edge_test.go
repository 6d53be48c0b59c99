package simd

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// beforeAGap returns zeros that are followed by memory which cannot be read, as a buffer of the cache may be.
func beforeAGap[T any](t *testing.T, count int) []T {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		t.Cleanup(func() { _ = unix.Munmap(memory) })
		err = unix.Mprotect(memory[page:], unix.PROT_NONE)
	}
	if err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[page-count*int(unsafe.Sizeof(*new(T)))])), count)
}

func TestScaleReadsNothingPastItsSource(t *testing.T) {
	for count := 1; count <= 40; count++ {
		src, wide, narrow := beforeAGap[int32](t, count), make([]float64, count), make([]float32, count)
		src[count-1] = 3
		Scale(wide, src, 2)
		Scale(narrow, src, 2)
		if wide[count-1] != 6 || narrow[count-1] != 6 {
			t.Fatalf("the last of %d elements is %v and %v, want 6", count, wide[count-1], narrow[count-1])
		}
	}
}
