package catalog

import (
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/source/zip"
)

// An Unzipped is a path after unzipping. Root is the folder inside a zip file, or
// the original path if that is not a zip file.
type Unzipped struct {
	Root    source.Path
	archive *zip.Archive // nil if it is not a zip file
}

// checkFirst is [zip.Archive.CheckFirst].
func (u Unzipped) checkFirst() error {
	if u.archive == nil {
		return nil
	}
	return u.archive.CheckFirst()
}

// ReportSkipped asks the log to leave out each entry of the zip file that cannot be
// shown in its folder.
func (u Unzipped) ReportSkipped(log *omission.Log) error {
	if u.archive == nil {
		return nil
	}
	for _, cause := range u.archive.Skipped {
		if err := log.LeaveOut("an entry of a zip file", cause); err != nil {
			return err
		}
	}
	return nil
}

func unzipFile(at source.Path) (Unzipped, error) {
	asGiven := Unzipped{Root: at}
	file, err := at.Open()
	if err != nil {
		if !source.IsTemporary(err) { // the next reader of the file reports the error
			err = nil
		}
		return asGiven, err
	}
	if isZip, err := zip.Is(file); !isZip || err != nil || strings.EqualFold(path.Ext(at.Base()), ".npz") {
		return asGiven, err
	}
	archive, err := zip.Open(file, at.Cache())
	if err != nil {
		return asGiven, err
	}
	root := at.Nest(archive, zip.TrimExtension(at.Base()))
	// `zip -r x.zarr.zip x.zarr` stores the folder itself, whereas Zarr stores only
	// the folder's content. Both should give the same tree.
	entries, more, err := root.ListSome(maxNamed)
	entries = slices.DeleteFunc(entries, func(e source.Entry) bool { return source.IsLitter(e.Name) })
	if len(entries) == 1 && !more && entries[0].IsDir && isZipOf(root.Base(), entries[0].Name) {
		root = root.Join(entries[0].Name)
	}
	return Unzipped{root, archive}, err
}

// isZipOf reports whether a zip file's stem is the name of a folder, with or without
// the folder's extension. A tier never counts, since the source is the folder above
// it.
func isZipOf(stem, folder string) bool {
	return (stem == folder || stem == strings.TrimSuffix(folder, path.Ext(folder))) && !slices.Contains(calc.Tiers, folder)
}

// zipFiles returns the files directly in f whose names say that they are zip files.
func zipFiles(f *survey.Folder) (files []source.Path) {
	for _, e := range f.Entries() {
		if !e.IsDir && !source.IsLitter(e.Name) && zip.TrimExtension(e.Name) != e.Name {
			files = append(files, f.Join(e.Name))
		}
	}
	return files
}

// otherZipFiles is like zipFiles, but skips those that have been unpacked in f.
// People often keep a download beside its unpacked copy.
func otherZipFiles(f *survey.Folder) []source.Path {
	return slices.DeleteFunc(zipFiles(f), func(file source.Path) bool {
		stem := zip.TrimExtension(file.Base())
		return f.Subfolder(stem) != nil || f.Has(stem) || f.Has(stem+".db")
	})
}
