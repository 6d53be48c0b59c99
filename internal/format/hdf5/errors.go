package hdf5

import (
	"errors"
	"fmt"
)

var (
	// ErrNotHDF5 means that a file has no HDF5 signature.
	ErrNotHDF5 = errors.New("not an HDF5 file")
	// ErrNotFound means that a path leads to no object.
	ErrNotFound = errors.New("no such object")
	// ErrNoArray means that a dataset has a type, but neither a shape nor values.
	ErrNoArray = unsupportedf("a null dataspace, which holds no array")
)

// An unsupportedError names a feature that this reader lacks.
type unsupportedError string

func (e unsupportedError) Error() string      { return "unsupported: " + string(e) }
func (unsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }

func unsupportedf(format string, args ...any) error {
	return unsupportedError(fmt.Sprintf(format, args...))
}

// isUnsupported reports whether err wraps an unsupportedError. It does not use
// errors.Is, because a read that fails with ENOSYS or EOPNOTSUPP also matches
// errors.ErrUnsupported.
func isUnsupported(err error) bool {
	_, ok := errors.AsType[unsupportedError](err)
	return ok
}

// A readError is a failure of the source. It says nothing about the file's
// content, and the same read may succeed later.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func isReadError(err error) bool {
	_, ok := errors.AsType[readError](err)
	return ok
}
