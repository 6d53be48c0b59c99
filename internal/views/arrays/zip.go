package arrays

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/source/zip"
)

func isZip(name string) bool { return zip.TrimExtension(name) != name }

// zipsAmong returns the zip files of arrays among the entries of dir, except those
// whose unpacked copy lies beside them. It also returns HDF5 files that are named
// like zip files.
func (r *Finder) zipsAmong(dir source.Path, entries []source.Entry) ([]string, error) {
	hasNamesake := func(name string) bool {
		_, found := slices.BinarySearchFunc(entries, zip.TrimExtension(name), func(e source.Entry, name string) int { return cmp.Compare(e.Name, name) })
		return found
	}
	test := func(file source.Path) (bool, error) {
		top, err := openZip(file)
		if top == nil && err == nil {
			return hdf5.HasSignature(file)
		}
		if top == nil {
			// The content of a damaged zip file is unknown. Report it, unless an entry of
			// the same name suggests that it was unpacked.
			return err != nil && !source.IsTemporary(err) && !hasNamesake(file.Base()), onlyIfTemporary(err)
		}
		return holdsOtherArrays(top, dir)
	}
	var likelyUnpacked, others []string
	for _, name := range fileNamesIn(entries) {
		switch {
		case !isZip(name):
		case hasNamesake(name):
			likelyUnpacked = append(likelyUnpacked, name)
		default:
			others = append(others, name)
		}
	}
	const workers = 4 // each holds a zip file's directory in memory
	// These get their own finder, so that they do not count towards the others'
	// missLimit.
	first, err := new(Finder).choose(dir, likelyUnpacked, workers, test)
	if err != nil {
		return nil, err
	}
	second, err := r.choose(dir, others, workers, test)
	return append(first, second...), err
}

// holdsOtherArrays reports whether top, the folder inside a zip file, has a Zarr
// hierarchy or an HDF5 file with no unpacked copy. A copy may be directly in dir, or
// in the subfolder of dir that is named after the zip file.
func holdsOtherArrays(top *survey.Folder, dir source.Path) (bool, error) {
	places := []string{top.Name, "."}
	if top.IsZarr() { // Zarr metadata directly in dir is dir's own, not a copy
		places = places[:1]
	}
	var finder Finder
	first, err := firstWith(top, func(f *survey.Folder) (bool, error) {
		names, err := finder.namesOfArrays(f)
		for _, name := range names {
			if found, err := isInAny(dir, places, path.Join(append(f.Below(top), name)...)); !found {
				return err == nil, err
			}
		}
		return false, err
	})
	return first != nil, err
}

// namesOfArrays returns the name of f's Zarr metadata file, or else the names of its
// HDF5 files.
func (r *Finder) namesOfArrays(f *survey.Folder) ([]string, error) {
	if f.IsZarr() {
		return []string{f.ZarrMetadata()}, nil
	}
	return r.hdf5Among(f.Path, fileNamesIn(f.Entries()))
}

// isInAny reports whether one of some folders of dir has a file at a path.
func isInAny(dir source.Path, folders []string, file string) (bool, error) {
	for _, folder := range folders {
		if _, err := dir.Join(path.Join(folder, file)).Stat(); !errors.Is(err, fs.ErrNotExist) {
			return err == nil, err
		}
	}
	return false, nil
}

// openZip opens a zip file and lists its top folder. It returns nil for a file of
// another format.
func openZip(path source.Path) (top *survey.Folder, err error) {
	file, err := path.Open()
	if err != nil {
		return nil, err
	}
	if is, err := zip.Is(file); !is || err != nil {
		return top, err
	}
	archive, err := zip.Open(file, path.Cache())
	if err != nil {
		return nil, err
	}
	top = survey.Start(path.Nest(archive, zip.TrimExtension(path.Base())))
	if err := top.Read(); err != nil {
		return nil, err
	}
	return top, nil
}

// refuseZip returns why a zip file that [Finder.zipsAmong] has found is not served.
// It returns nil for a file of another format.
func refuseZip(path source.Path) error {
	if top, err := openZip(path); top == nil {
		return err
	}
	return fmt.Errorf("%s: is a zip file of arrays inside another source (name it as a source of its own, or unpack it): %w", path, errors.ErrUnsupported)
}
