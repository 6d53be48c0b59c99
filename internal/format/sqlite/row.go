package sqlite

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// maxArray bounds a blob, which is in memory as a whole while it is read.
const maxArray = 256 << 20

// A Row is one row of a [Selection]. A column may hold any type, so each method checks
// the type. After a mismatch it sets Err and returns a zero value.
type Row struct {
	Key int64
	// Err is the first mismatch. Its text starts with "has", so the caller puts the
	// row's name before it.
	Err error

	selection *Selection
	cells     []any
}

func (r *Row) cell(column string) any { return r.cells[slices.Index(r.selection.columns, column)] }

func (r *Row) mismatch(column, want string) {
	found := "text"
	switch value := r.cell(column).(type) {
	case nil:
		found = "NULL"
	case []byte:
		found = fmt.Sprintf("%d bytes", len(value))
	case int64, float64:
		found = fmt.Sprint(value)
	}
	r.Err = cmp.Or(r.Err, fmt.Errorf("has %s in %s, want %s", found, column, want))
}

// IsNull reports whether a column has no value.
func (r *Row) IsNull(column string) bool { return r.cell(column) == nil }

// Int returns an integer. It also accepts a blob, since that is how Python's sqlite3
// stores NumPy's integers and bools.
func (r *Row) Int(column string) int64 {
	switch value := r.cell(column).(type) {
	case int64:
		return value
	case []byte:
		if slices.Contains([]int{1, 2, 4, 8}, len(value)) {
			return array.Convert[int64](value, npy.DType{Kind: npy.Int, Size: len(value)})[0]
		}
	}
	r.mismatch(column, "an integer")
	return 0
}

// Float returns a number.
func (r *Row) Float(column string) float64 {
	switch value := r.cell(column).(type) {
	case float64:
		return value
	case int64:
		return float64(value)
	}
	r.mismatch(column, "a number")
	return 0
}

// Int32s returns a blob of little-endian integers.
func (r *Row) Int32s(column string) []int32 {
	if value, isBlob := r.cell(column).([]byte); isBlob && len(value)%4 == 0 {
		return array.As[int32](value)
	}
	r.mismatch(column, "integers of 4 bytes")
	return nil
}

// Array returns a blob of little-endian elements in C order, and reads none of it yet.
func (r *Row) Array(column string, dtype npy.DType, shape ...int64) Blob {
	s, key := r.selection, r.Key
	size, isBlob := r.cell(column).(int64)
	switch want := array.Count(shape) * int64(dtype.Size); {
	case !isBlob:
		r.Err = cmp.Or(r.Err, fmt.Errorf("has %v in %s, want a blob", cmp.Or(r.cell(column), "NULL"), column))
	case size != want:
		r.Err = cmp.Or(r.Err, fmt.Errorf("has a blob of %d bytes in %s, but %v of shape %v takes %d", size, column, dtype, shape, want))
	case size > maxArray:
		r.Err = cmp.Or(r.Err, fmt.Errorf("has a blob of %d bytes in %s, %w of %d", size, column, source.ErrTooLarge, maxArray))
	}
	// To reach a blob, SQLite follows the page chain through the blobs before it in the row.
	index, chain := slices.Index(s.columns, column), int64(0)
	for _, cell := range r.cells[s.values : index+1] {
		length, _ := cell.(int64)
		chain += length
	}
	cached := cache.Key{Owner: s.owners[index-s.values], Part: key}
	read := func(dst []byte, first int64) error {
		if len(dst) == 0 {
			return nil
		}
		whole, err := s.table.db.cache.Bytes(cached, int(size), func(dst []byte) error {
			return s.table.readBlob(dst, column, key, chain)
		})
		if err != nil {
			return err
		}
		defer whole.Release()
		copy(dst, whole.Bytes()[first*int64(dtype.Size):])
		return nil
	}
	return Blob{array.New(dtype, shape, read), s.table.db.cache, cached}
}

// A Blob is an array in a row. Its first read puts all of it into the cache.
type Blob struct {
	npy.Array
	cache *cache.Cache
	key   cache.Key
}

// Retire lets the cache reuse the blob's buffer first. See [cache.Cache.Retire].
func (b Blob) Retire() { b.cache.Retire(b.key) }

// readBlob fills dst with a blob that ends about chain bytes into its row.
func (t *Table) readBlob(dst []byte, column string, key, chain int64) error {
	const (
		largestPage, longestRun = 64 << 10, 4 << 20
		// piece is how much of the blob is in the connection's memory at a time.
		piece = 64 << 10
	)
	chain += chain/100 + 4096 // for the links between the pages, and the row's small values
	buffer, err := t.db.cache.Scratch(int(min(max(chain, largestPage), longestRun)))
	if err != nil {
		return err
	}
	defer buffer.Release()
	return t.db.use(func(c *connection) error {
		blob, err := c.OpenBlob("main", t.name, column, key, false)
		if err != nil {
			return err
		}
		c.pages.run = &run{buffer: buffer.Bytes(), left: chain}
		defer func() { c.pages.run = nil }()
		for at := 0; at < len(dst) && err == nil; at += piece {
			_, err = io.ReadFull(blob, dst[at:min(at+piece, len(dst))])
		}
		return cmp.Or(err, blob.Close())
	})
}
