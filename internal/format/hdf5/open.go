package hdf5

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// OpenRoot returns the root group of the file at path, and describes the file.
func OpenRoot(path source.Path) (*Object, source.Info, error) {
	file, err := path.Open()
	if errors.Is(err, source.ErrNotRegular) {
		err = fmt.Errorf("%s: %w", path, ErrNotHDF5)
	}
	if err != nil {
		return nil, source.Info{}, err
	}
	root, err := Open(file, path.Cache())
	if err != nil && !isReadError(err) {
		file.Forget(0, maxSuperblock)
	}
	return root, file.Info(), err
}

// HasSignature reports whether a file starts as HDF5 does, perhaps after a user
// block of up to 4 KiB. It takes one read.
func HasSignature(path source.Path) (bool, error) {
	const maxUserBlock = 4 << 10
	file, err := path.Open()
	if err != nil {
		return false, err
	}
	defer file.CloseIdle()
	start := make([]byte, min(file.Size(), maxUserBlock+int64(len(signature))))
	if _, err := file.ReadAt(start, 0); err != nil {
		return false, err
	}
	has := func(at int, text string) bool { return at < len(start) && bytes.HasPrefix(start[at:], []byte(text)) }
	// The header of a tar file would look like a user block before its first member.
	const tarMagicAt = 257
	for at := 0; at <= maxUserBlock; at = max(2*at, minUserBlock) {
		if has(at, signature) {
			return at == 0 || !has(tarMagicAt, "ustar"), nil
		}
	}
	if len(bytes.Trim(start, "\x00")) == 0 { // all zeros may be a corrupt response from a server
		file.Forget(0, int64(len(start)))
	}
	return false, nil
}

// DatasetAt returns the dataset at a path below a group, which must have the
// given number of axes. It is set up for reading single rows.
func (o *Object) DatasetAt(path string, axes int) (*Dataset, error) {
	child, err := o.Get(path)
	if err != nil {
		return nil, err
	}
	d, err := child.dataset(true)
	if err == nil && len(d.shape) != axes {
		return nil, d.Errorf("has shape %v, where %d axes are expected", d.shape, axes)
	}
	return d, err
}

// NumbersAt is DatasetAt for an array of real numbers or bools.
func (o *Object) NumbersAt(path string, axes int) (npy.Array, error) {
	d, err := o.DatasetAt(path, axes)
	if err != nil {
		return nil, err
	}
	if !array.IsReal(d.DType()) {
		return nil, d.Errorf("holds %s, not real numbers", d.Type())
	}
	return d.Array()
}
