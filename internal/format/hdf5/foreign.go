package hdf5

import (
	"errors"
	"strings"
)

// A ForeignError says that a file is in a format that is often mistaken for HDF5, and
// what to do about it. It matches [ErrNotHDF5].
type ForeignError string

func (e ForeignError) Error() string { return string(e) }

// Is implements [errors.Is].
func (ForeignError) Is(target error) bool { return errors.Is(ErrNotHDF5, target) }

var foreignFormats = []struct {
	starts []string
	err    ForeignError
}{
	{[]string{"CDF\x01", "CDF\x02", "CDF\x05"}, "is a netCDF-3 file; `nccopy -k nc4 IN OUT` writes a copy in netCDF-4"},
	{[]string{"MATLAB 5.0"}, "is a MATLAB file from before version 7.3; save it again with -v7.3, or read it with scipy.io.loadmat"},
	{[]string{"\x0e\x03\x13\x01"}, "is an HDF4 file; `h4toh5 IN OUT` writes a copy in HDF5"},
}

// whyNotHDF5 returns the error for a file that has no superblock.
func (f *file) whyNotHDF5() error {
	const longestStart = 16
	f.base = 0
	start, err := f.read(0, min(longestStart, f.size()))
	if err != nil {
		return err
	}
	for _, format := range foreignFormats {
		for _, prefix := range format.starts {
			if strings.HasPrefix(string(start), prefix) {
				return format.err
			}
		}
	}
	return ErrNotHDF5
}
