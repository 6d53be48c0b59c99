package shardfs_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"

	"github.com/sbinet/npyio"

	"github.com/shardfs/shardfs"
)

func ExampleOpen() {
	files, err := shardfs.Open(context.Background(), []string{"testdata/store"}, shardfs.Options{Where: []string{`formula == "HO" && charge == 0`}})
	if err != nil {
		log.Fatal(err)
	}
	defer files.Close()

	paths, err := fs.Glob(files, "p2/*/*/fock_a.npy")
	if err != nil {
		log.Panic(err)
	}
	for _, path := range paths {
		file, err := files.Open(path)
		if err != nil {
			log.Panic(err)
		}
		r, err := npyio.NewReader(file)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(path, r.Header.Descr.Shape)
		file.Close()
	}
	// Output: p2/radicals/OH_0_2/fock_a.npy [49 49]
}
