package arrays

import (
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// FirstZarr returns the nearest Zarr array or group at or below top, or nil. With
// nil, the error says if some folder could not be read, and so may hold one.
func FirstZarr(top *survey.Folder) (*survey.Folder, error) {
	return firstWith(top, (*survey.Folder).IsZarr)
}

func firstWith(top *survey.Folder, hasArrays func(*survey.Folder) bool) (found *survey.Folder, err error) {
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		if hasArrays(f) {
			found = f
			return survey.Stop, nil
		}
		return survey.Descend, nil
	})
	if found != nil {
		return found, nil
	}
	return nil, err
}

var hdf5Extensions = []string{".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".h5mu", ".loom", ".nc", ".nc4", ".mat", ".nwb", ".nxs"}

func isHDF5File(e source.Entry) bool {
	return !e.IsDir && !source.IsLitter(e.Name) && slices.Contains(hdf5Extensions, strings.ToLower(path.Ext(e.Name)))
}

// HDF5Files returns the files directly in f whose names say that they are HDF5.
func HDF5Files(f *survey.Folder) (files []source.Path) {
	for _, e := range f.Entries() {
		if isHDF5File(e) {
			files = append(files, f.Join(e.Name))
		}
	}
	return files
}
