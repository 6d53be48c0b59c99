package npy_test

import (
	"fmt"
	"log"

	"github.com/shardfs/shardfs/npy"
)

// ramp is an array of bytes in which each element is its own flat index.
type ramp struct{}

func (ramp) DType() npy.DType { return npy.DType{Kind: npy.Uint, Size: 1} }
func (ramp) Shape() []int64   { return []int64{2, 3} }

func (ramp) Read(dst []byte, first int64) error {
	for i := range dst {
		dst[i] = byte(first) + byte(i)
	}
	return nil
}

func ExampleNewFile() {
	file := npy.NewFile(ramp{})
	lastRow := make([]byte, 3)
	if _, err := file.ReadAt(lastRow, file.Size()-3); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d %v\n", file.Size(), lastRow)
	// Output: 134 [3 4 5]
}
