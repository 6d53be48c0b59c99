package arrays

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/source/zip"
)

// hdf5Extensions are those of HDF5 files. A file that has one but is not HDF5 is
// reported rather than ignored.
var hdf5Extensions = strings.Fields(".h5 .hdf5 .hdf .he5 .h5ad .h5mu .loom .nc .nc4 .mat .nwb .nxs")

func extensionOf(name string) string { return strings.ToLower(path.Ext(name)) }

func hasHDF5Extension(name string) bool { return slices.Contains(hdf5Extensions, extensionOf(name)) }

// A Finder recognises files of arrays by their content, during one listing or one
// search. A folder may have millions of other files, so it gives up on an extension
// after many files with it held no arrays and none did. The zero value is ready to
// use.
type Finder struct {
	misses map[string]int  // how many files were tested, by extension
	hit    map[string]bool // the extensions of the files that held arrays
	unseen int             // how many files it has given up on
	// isThorough raises the limits. It is set where a file that is missed would be
	// silently left out, as in a folder that is being served.
	isThorough bool
}

// ThoroughFinder returns a finder that gives up on no local files but zip files, and on
// remote ones only much later than the zero value does.
func ThoroughFinder() *Finder { return &Finder{isThorough: true} }

// Unseen returns how many files the finder has given up on.
func (r *Finder) Unseen() int { return r.unseen }

// missLimit returns how many files with an extension are tested without success
// before the finder gives up on it.
func (r *Finder) missLimit(extension string, isRemote bool) int {
	searched, served := 4096, math.MaxInt
	switch {
	case extension == ".zip" && isRemote: // its whole directory is read
		searched, served = 8, 512
	case extension == ".zip":
		searched, served = 64, 4096
	case isRemote:
		searched, served = 8, 4096
	}
	if r.isThorough {
		return served
	}
	return searched
}

// leaveOutUnseen fails if the finder has given up on files at or below dir, unless the log allows that.
func (r *Finder) leaveOutUnseen(log *omission.Log, dir source.Path) error {
	if r.unseen == 0 {
		return nil
	}
	return log.LeaveOut("these files", omission.Unmet(fmt.Errorf(
		"%s: has %d files that may hold arrays, beyond the limit of those that are looked into; move them out, or name the arrays as sources", dir, r.unseen)))
}

// HDF5Files returns the HDF5 files directly in f. In a Zarr array or group it tests
// only the files' extensions.
func (r *Finder) HDF5Files(f *survey.Folder) (files []source.Path, err error) {
	names := candidatesIn(f)
	found, err := r.hdf5Among(f.Path, names)
	if err != nil {
		return nil, err
	}
	zipNames := slices.DeleteFunc(names, func(name string) bool { return !isZip(name) })
	misnamed, err := r.choose(f.Path, zipNames, parallel.IO, isHDF5AndNoZip)
	for _, name := range append(found, misnamed...) {
		files = append(files, f.Join(name))
	}
	return files, err
}

// candidatesIn returns the names of the files in f that may be HDF5.
func candidatesIn(f *survey.Folder) []string {
	return slices.DeleteFunc(fileNamesIn(f.Entries()), func(name string) bool { return f.IsZarr() && !hasHDF5Extension(name) })
}

// isHDF5AndNoZip is [hdf5.HasSignature] for a file that may be a zip file, whose first
// entry could put the signature where HDF5 has it.
func isHDF5AndNoZip(at source.Path) (bool, error) {
	file, err := at.Open()
	if err != nil {
		return false, err
	}
	defer file.CloseIdle()
	if is, err := zip.Is(file); is || err != nil {
		return false, err
	}
	return hdf5.HasSignature(at)
}

func fileNamesIn(entries []source.Entry) (names []string) {
	for _, e := range entries {
		if !e.IsDir && e.Err == nil && !source.IsLitter(e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// hdf5Among returns the named files of dir that have the signature or an extension
// of HDF5.
func (r *Finder) hdf5Among(dir source.Path, names []string) ([]string, error) {
	unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return hasHDF5Extension(name) || isZip(name) || name == "zarr.json" })
	found, err := r.choose(dir, unknown, parallel.IO, hdf5.HasSignature)
	found = append(found, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !hasHDF5Extension(name) })...)
	slices.Sort(found)
	return found, err
}

func (r *Finder) hasHDF5(f *survey.Folder) (bool, error) {
	if slices.ContainsFunc(fileNamesIn(f.Entries()), hasHDF5Extension) {
		return true, nil
	}
	names, err := r.hdf5Among(f.Path, candidatesIn(f))
	return len(names) > 0, err
}

// hasFiles reports whether [Finder.links] would find any file in a folder.
func (r *Finder) hasFiles(f *survey.Folder) (bool, error) {
	if has, err := r.hasHDF5(f); has || err != nil {
		return has, err
	}
	zips, err := r.zipsAmong(f.Path, f.Entries())
	return len(zips) > 0, err
}

// links returns a link for each file of arrays among the entries of dir. The link's
// name has no extension, unless that name would clash and the extension is not one
// of HDF5's.
func (r *Finder) links(dir source.Path, entries []source.Entry) ([]link, error) {
	names, err := r.hdf5Among(dir, fileNamesIn(entries))
	if err != nil {
		return nil, err
	}
	zips, err := r.zipsAmong(dir, entries)
	names = append(names, zips...)
	if len(names) == 0 {
		return nil, err
	}
	links, uses := make([]link, len(names)), make(map[string]int)
	for i, name := range names {
		links[i] = link{name: strings.TrimSuffix(name, path.Ext(name)), stored: name, isFile: true}
		uses[links[i].name]++
	}
	for _, e := range entries {
		if e.IsDir && uses[e.Name] > 0 {
			uses[e.Name]++
		}
	}
	for i, l := range links {
		if uses[l.name] > 1 && !hasHDF5Extension(l.stored) {
			links[i].name = l.stored
		}
	}
	return links, err
}

// choose returns the named files of dir that pass a test. A file fails if it may not
// be read or is not a regular file.
func (r *Finder) choose(dir source.Path, names []string, workers int, test func(source.Path) (bool, error)) (chosen []string, err error) {
	if r.misses == nil {
		r.misses, r.hit = make(map[string]int), make(map[string]bool)
	}
	// Numbered extensions, as in run.001 and job.o4711, count as one.
	kindOf := func(name string) string { return strings.TrimRight(extensionOf(name), ".0123456789") }
	for len(names) > 0 { // later rounds test more files of the extensions that had a hit
		var now, later []string
		for _, name := range names {
			if kind := kindOf(name); r.hit[kind] || r.misses[kind] < r.missLimit(kind, dir.IsRemote()) {
				now = append(now, name)
				r.misses[kind]++
			} else {
				later = append(later, name)
			}
		}
		if len(now) == 0 {
			r.unseen += len(later)
			break
		}
		passed := make([]bool, len(now))
		err := parallel.For(len(now), workers, func(i int) (err error) {
			passed[i], err = test(dir.Join(now[i]))
			return onlyIfStorageFailed(err)
		})
		if err != nil {
			return nil, err
		}
		for i, name := range now {
			if passed[i] {
				chosen, r.hit[kindOf(name)] = append(chosen, name), true
			}
		}
		names = later
	}
	return chosen, nil
}
