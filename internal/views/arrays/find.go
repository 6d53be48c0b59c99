package arrays

import "github.com/shardfs/shardfs/internal/source/survey"

// FirstZarr returns the nearest Zarr array or group at or below top, or nil. If it
// finds none, an error means that some folder could not be read, and may hold one.
func FirstZarr(top *survey.Folder) (*survey.Folder, error) {
	return firstWith(top, func(f *survey.Folder) (bool, error) { return f.IsZarr(), nil })
}

func firstWith(top *survey.Folder, hasArrays func(*survey.Folder) (bool, error)) (found *survey.Folder, err error) {
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		has, err := hasArrays(f)
		if has {
			found = f
			return survey.Stop, nil
		}
		return survey.Descend, err
	})
	if found != nil {
		return found, nil
	}
	return nil, err
}
