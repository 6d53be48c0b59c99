package hdf5

import (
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
