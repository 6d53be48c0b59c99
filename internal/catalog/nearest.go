package catalog

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/format/sqlite"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// clues lists the names and extensions of files that people mistake for a source,
// with advice for each. The earlier ones are the better clues.
var clues = []struct {
	names  []string
	advice string
}{
	{[]string{"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"}, "is Zarr metadata; name the folder that has it"},
	{[]string{"acts.npy"}, "belongs to an activation cache; name its model's folder, which is two above its own"},
	{[]string{"replogle.yaml"}, "is the config of an experiment; name the folder that has it in configs/"},
	{[]string{".zip"}, "is not a zip file that holds a source"},
	{[]string{".tar", ".gz", ".tgz", ".zst", ".xz", ".bz2", ".7z"}, "is an archive; unpack it first"},
	{[]string{".incomplete", ".part", ".crdownload"}, "is a download that has not finished"},
	{[]string{".h5", ".hdf5", ".h5ad", ".nc", ".nc4", ".hdf", ".cdf"}, "does not start as an HDF5 file does"},
	{sqlite.Extensions, "is no SQLite database of QH9 or nablaDFT"},
	{[]string{".mat"}, "is no MATLAB file of version 7.3; save it again with -v7.3, or read it with scipy.io.loadmat"},
	{[]string{".pkl", ".pickle"}, "holds pickled Python objects; load them in Python, and store their arrays as Zarr or HDF5"},
	{[]string{".npy"}, "is a file that NumPy reads as it is"},
	{[]string{".npz"}, "is a file that NumPy reads as it is, and has neither the atomic_numbers nor the coords of a calculation"},
}

// clueIn returns the index of the first clue that a file name matches, or
// len(clues).
func clueIn(name string) int {
	name = strings.ToLower(name)
	for i, clue := range clues {
		if slices.Contains(clue.names, name) || slices.Contains(clue.names, path.Ext(name)) {
			return i
		}
	}
	return len(clues)
}

// adviceOn says what a file is, by its first bytes or else by its name, or returns "".
func adviceOn(file source.Path) string {
	_, _, err := hdf5.OpenRoot(file)
	if foreign, ok := errors.AsType[hdf5.ForeignError](err); ok {
		return foreign.Error()
	}
	if i := clueIn(file.Base()); i < len(clues) {
		return clues[i].advice
	}
	return ""
}

// nearestToFile describes a file that was not recognised, for the error message.
func nearestToFile(file source.Path) string {
	if advice := adviceOn(file); advice != "" {
		return "it " + advice
	}
	return "nothing; it is a file, but not one of HDF5, SQLite or zip"
}

// nearestToFolder describes what comes closest to a source, in a folder that
// has been searched without success.
func nearestToFolder(top *survey.Folder) string {
	var nearest source.Path
	best := len(clues)
	_ = top.Search(func(f *survey.Folder) (survey.Step, error) { // recognition has reported any errors
		for _, e := range f.Entries() {
			if i := clueIn(e.Name); i < best && !e.IsDir && !strings.HasPrefix(e.Name, "._") {
				best, nearest = i, f.Join(e.Name)
			}
		}
		return survey.Descend, nil
	})
	entries := top.Entries()
	switch {
	case best < len(clues):
		return fmt.Sprintf("%s %s", nearest, adviceOn(nearest))
	case len(entries) == 0:
		return "nothing; the folder is empty"
	}
	const shown = 5
	var names []string
	for _, e := range entries[:min(len(entries), shown)] {
		names = append(names, e.Name)
	}
	return fmt.Sprintf("nothing, in up to %d folders; its first entries are %q", survey.MaxFolders, names)
}
