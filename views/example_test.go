package views_test

import (
	"context"
	"fmt"
	"log"

	"github.com/shardfs/shardfs"
)

// Listing a directory takes its length, and then each position that is not vacant.
func Example() {
	files, err := shardfs.Open(context.Background(), []string{"../testdata/acts", "../testdata/training.zarr"}, shardfs.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer files.Close()

	root := files.Root()
	n, err := root.Len()
	if err != nil {
		log.Panic(err)
	}
	for i := range n {
		if entry, ok := root.Entry(i); ok {
			fmt.Println(entry.Name, entry.IsDir)
		}
	}
	// Output:
	// acts true
	// arrays true
}
