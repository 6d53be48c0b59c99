package rowwise

import (
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A Record is one calculation as it is stored.
type Record struct {
	// Inputs are the files behind the scalars.
	Inputs source.Inputs
	// Scalars must have calc_id and dataset. The coordinates are in Å, unless they
	// have a length_unit.
	Scalars []pyjson.RawMember
	Files   []File
	// MayLackAtoms allows a calculation without atomic numbers or coordinates.
	MayLackAtoms bool
	// IsOMol25 becomes [calc.Layout.IsOMol25].
	IsOMol25 bool
	Stamp    func() (calc.Stamp, error)

	later map[string]func() (string, error) // see SetLater
}

// A File is a quantity as it is stored. A file that is not .npy is an array of
// bytes.
type File struct {
	Path string
	npy.Array
	Inputs source.Inputs
	// WorkingSet and Check are as in [calc.Array].
	WorkingSet int64
	Check      func() error
	// Retire, if set, tells the cache that the array has been read.
	Retire func()
	// Err, if set, says why Array is nil. The file is still listed, but reading it
	// fails, and so does reading a column of the same name.
	Err error
}

// Byte is the element type of a file that is not a .npy file.
var Byte = npy.DType{Kind: npy.Uint, Size: 1}

// BytesOf returns the content of a file as an array.
func BytesOf(content io.ReaderAt, size int64) npy.Array {
	return array.New(Byte, []int64{size}, func(dst []byte, first int64) error {
		if n, err := content.ReadAt(dst, first); n < len(dst) {
			return err
		}
		return nil
	})
}

// AsBytes returns the bytes of an array's elements.
func AsBytes(a npy.Array) npy.Array {
	file := npy.NewFile(a)
	size := array.Count(a.Shape()) * int64(a.DType().Size)
	return BytesOf(io.NewSectionReader(file, file.Size()-size, size), size)
}

// Scalar returns the value of a scalar, or "".
func (r *Record) Scalar(key string) pyjson.Raw {
	if i := slices.IndexFunc(r.Scalars, func(m pyjson.RawMember) bool { return m.Key == key }); i >= 0 {
		return r.Scalars[i].Value
	}
	return ""
}

// Text returns the value of a scalar if that is a text, and otherwise "".
func (r *Record) Text(key string) string {
	text, _ := r.Scalar(key).Text()
	return text
}

// Set adds or replaces a scalar. The value is one that [pyjson.Append] takes.
func (r *Record) Set(key string, value any) {
	m := pyjson.RawMember{Key: key, Value: pyjson.Raw(pyjson.Append(nil, value))}
	if i := slices.IndexFunc(r.Scalars, func(m pyjson.RawMember) bool { return m.Key == key }); i >= 0 {
		r.Scalars[i] = m
	} else {
		r.Scalars = append(r.Scalars, m)
	}
}

// SetLater adds a string scalar that is computed only on demand, because find has to
// read much more than the rest of the record does. If find returns "", the
// calculation lacks the scalar.
func (r *Record) SetLater(key string, find func() (string, error)) {
	if r.later == nil {
		r.later = make(map[string]func() (string, error))
	}
	r.later[key] = find
	r.Set(key, "")
}

// resolve returns value, or computes the scalar if it was added by SetLater. It
// returns "" if the calculation turns out to lack it.
func (r *Record) resolve(key string, value pyjson.Raw) (pyjson.Raw, error) {
	find := r.later[key]
	if find == nil {
		return value, nil
	}
	text, err := find()
	if text == "" {
		return "", err
	}
	return pyjson.Raw(pyjson.Append(nil, text)), err
}

// Add adds a file.
func (r *Record) Add(path string, a npy.Array) { r.Files = append(r.Files, File{Path: path, Array: a}) }
