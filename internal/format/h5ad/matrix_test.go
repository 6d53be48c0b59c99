package h5ad

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/hdf5"
)

var errFault = errors.New("injected fault")

// A faultyFile fails one read.
type faultyFile struct {
	*bytes.Reader
	reads, failAt int
}

func (*faultyFile) Name() string { return "sample.h5ad" }

func (f *faultyFile) ReadAt(dst []byte, off int64) (int, error) {
	f.reads++
	if f.reads == f.failAt {
		return 0, errFault
	}
	return f.Reader.ReadAt(dst, off)
}

// openFaulty uses a cache without room, so that each structure takes a read.
func openFaulty(t *testing.T, name string) (*faultyFile, *hdf5.Object, *cache.Cache) {
	t.Helper()
	data, err := os.ReadFile("../../../testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	file, c := &faultyFile{Reader: bytes.NewReader(data)}, cache.New(0)
	root, err := hdf5.Open(file, c)
	if err != nil {
		t.Fatal(err)
	}
	return file, root, c
}

func TestEveryFailedReadIsReported(t *testing.T) {
	file, root, c := openFaulty(t, "columns.h5ad")
	read := func() error {
		x, err := openMatrix(c, root)
		if err != nil {
			return err
		}
		obs, err := openTable(c, root, "obs", x.Cells)
		if err != nil {
			return err
		}
		_, categoryErr := obs.Column("category")
		_, nullableErr := obs.Column("nullable")
		_, indexErr := obs.Index()
		return errors.Join(categoryErr, nullableErr, indexErr, ReadRows(x, make([]float32, 9), 0))
	}
	file.reads = 0
	if err := read(); err != nil {
		t.Fatal(err)
	}
	for k := range file.reads {
		file.reads, file.failAt = 0, k+1
		if err := read(); !errors.Is(err, errFault) {
			t.Fatalf("when read %d fails, the error is %v", k+1, err)
		}
	}
}

func TestSmallFilesWithLargeClaims(t *testing.T) {
	for name, want := range map[string]string{"many_cells": "/X/indptr: unsupported: 134217729 elements", "long_row": "row 0 has 1099511627776 entries"} {
		_, root, c := openFaulty(t, "hdf5/refused/"+name+".h5ad")
		if _, err := openMatrix(c, root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
