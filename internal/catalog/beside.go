package catalog

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/shardfs/shardfs/internal/calc/loose"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/views/arrays"
)

// This file finds what else a named folder holds beside the source that it stands for.

// passedOver returns as cause the reason why top may hold more than the one source
// that was found in it, or nil. unread is why some of its folders could not be
// searched.
func passedOver(top *survey.Folder, one finding, kinds []*kind, unread error) (cause, err error) {
	one.top.MarkRecognised()
	finder := arrays.ThoroughFinder()
	others, damaged := findFiles(top, kinds, finder.HDF5Files, recogniseFile)
	zipped, err := findFiles(top, kinds, func(f *survey.Folder) ([]source.Path, error) {
		return slices.DeleteFunc(otherZipFiles(f), func(file source.Path) bool { return file == one.zipFile }), nil
	}, recogniseZip)
	if failure := survey.Worse(damaged, err); source.IsTemporary(failure) {
		return nil, failure
	}
	others = slices.DeleteFunc(append(others, zipped...), func(f finding) bool { return f.top.Path == one.top.Path })
	unread = cmp.Or(damaged, err, unread)
	switch {
	case len(others) > 0:
		return fmt.Errorf("%s holds %s (%s), but also %s (%s). Name the ones that you want", top, one.top, one.kind.name, others[0].top, others[0].kind.name), nil
	case unread != nil:
		return fmt.Errorf("%s holds %s, and perhaps more: %w. Name the source itself", top, one.top, unread), nil
	case finder.Unseen() > 0:
		return fmt.Errorf("%s holds %s, and perhaps more, since it has %d files beyond the limit of those that are looked into. Name the source itself", top, one.top, finder.Unseen()), nil
	case top.WasSkimmed():
		return fmt.Errorf("%s holds %s, and perhaps more, since a search ends at %d folders or %d levels. Name the source itself", top, one.top, survey.MaxFolders, survey.MaxDepth), nil
	}
	return nil, nil
}

// outranked returns where top has a source that was passed over in favour of one, because
// its kind is a last resort, or else "". That only leads to a warning, so errors are ignored.
func outranked(top *survey.Folder, one finding, kinds []*kind) string {
	if one.kind.isLastResort {
		return ""
	}
	others, _ := lastResort(top, kinds)
	if len(others) == 0 {
		return ""
	}
	return others[0].top.String()
}

// firstLooseFile returns the first .npz file in top if that is a calculation, or else "".
// It takes the place of outranked where top is itself the source, since a search of all
// its folders would slow down every start.
func firstLooseFile(top *survey.Folder) string {
	i := slices.IndexFunc(top.Entries(), func(e source.Entry) bool { return path.Ext(e.Name) == ".npz" })
	if i < 0 {
		return ""
	}
	file := top.Join(top.Entries()[i].Name)
	if is, _ := loose.IsFile(file); !is {
		return ""
	}
	return file.String()
}
