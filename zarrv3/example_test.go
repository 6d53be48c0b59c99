package zarrv3_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"log"
	"time"

	"github.com/shardfs/shardfs/zarrv3"
)

type mapStore map[string]string

func (s mapStore) Open(key string) (zarrv3.Object, error) {
	content, ok := s[key]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return object{bytes.NewReader([]byte(content)), key}, nil
}

type object struct {
	*bytes.Reader
	key string
}

func (o object) Name() string       { return o.key }
func (o object) ModTime() time.Time { return time.Time{} }

func ExampleOpen() {
	store := mapStore{
		"counts/.zarray": `{"zarr_format": 2, "shape": [6], "chunks": [3], "dtype": "|u1", "order": "C",
			"compressor": null, "filters": null, "fill_value": 9}`,
		"counts/0": "\x01\x02\x03",
	}
	array, err := zarrv3.Open(store, "counts", nil)
	if err != nil {
		log.Fatal(err)
	}
	elements := make([]byte, 4)
	if err := array.Read(elements, 1); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v %v %d\n", array.DType(), array.Shape(), elements)
	// Output: |u1 [6] [2 3 9 9]
}
