package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/views/arrays"
)

// maxLevels is how many levels below the named folder its source may lie.
const maxLevels = 4

// ErrUnrecognised means that a path is not a source of any known kind, and contains
// none.
var ErrUnrecognised = errors.New("is no known source")

// A finding is a recognised source and its kind. Its top may be a file.
type finding struct {
	kind    *kind
	top     *survey.Folder
	depth   int // in levels below the path that the user named
	inZip   Unzipped
	zipFile source.Path // that top lies in, if any
	// passedOver, if set, says what else the named folder holds or may hold, which
	// would not be served.
	passedOver error
	// outranked, if set, is where the named folder also has calculations of a kind that
	// counts only as a last resort. Refusing the folder would break its use in earlier releases.
	outranked string
}

// recognise returns the source that root is or contains, which must be of one of the
// given kinds. It fails if there is none, or more than one.
func recognise(root source.Path, kinds []*kind) (finding, error) {
	top := survey.Start(root)
	info, err := top.Info()
	if err != nil {
		return finding{}, err
	}
	if !info.IsDir {
		found, err := recogniseZip(root, kinds)
		if found.kind == nil && err == nil {
			found, err = recogniseFile(root, kinds)
		}
		if found.kind == nil && err == nil {
			err = unrecognised(root, kinds, nearestToFile(root))
		}
		return found, err
	}
	if err := top.Read(); err != nil {
		return finding{}, err
	}
	top = top.Checkout()
	if err := top.Read(); err != nil {
		return finding{}, err
	}
	for _, k := range kinds {
		if k.isFolder == nil {
			continue
		}
		// An unreadable subfolder is reported later, by the view of the kind that fits.
		if is, err := k.isFolder(top); is || err != nil && !isMinor(err) {
			return finding{kind: k, top: top, outranked: firstLooseFile(top)}, err
		}
	}
	return search(top, kinds)
}

// recogniseZip returns the source inside a zip file, or the zero finding for a file
// of another format. It does not open a zip file inside another, since a zip file
// can contain itself.
func recogniseZip(file source.Path, kinds []*kind) (finding, error) {
	if file.IsNested() {
		return finding{}, nil
	}
	unzipped, err := unzipFile(file)
	if err != nil || unzipped.Root == file {
		return finding{}, err
	}
	found, err := recognise(unzipped.Root, kinds)
	found.inZip, found.zipFile = unzipped, file
	return found, err
}

func recogniseFile(file source.Path, kinds []*kind) (finding, error) {
	for _, k := range kinds {
		if k.isFile == nil {
			continue
		}
		is, err := k.isFile(file)
		if err != nil {
			return finding{}, err
		}
		if is {
			return finding{kind: k, top: survey.Start(file)}, nil
		}
	}
	return finding{}, nil
}

// isMinor reports whether a search failed only on a folder that the user may not
// read, or on a dangling link. A source can be served in spite of those, whereas a
// search during which the storage failed must not be trusted.
func isMinor(err error) bool {
	_, unread := errors.AsType[*survey.UnreadError](err)
	return unread && (!source.IsTemporary(err) || errors.Is(err, fs.ErrPermission))
}

// search returns the one source that top is or holds.
func search(top *survey.Folder, kinds []*kind) (finding, error) {
	var (
		found  []finding
		unread error
	)
	first := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return k.isLastResort })
	for _, k := range first {
		if k.find == nil {
			continue
		}
		folders, err := k.find(top)
		if err != nil && !isMinor(err) {
			return finding{}, err
		}
		if len(found) == 0 && slices.Equal(folders, []*survey.Folder{top}) {
			return finding{kind: k, top: top}, nil
		}
		for _, f := range folders {
			found = append(found, finding{kind: k, top: f, depth: f.Depth - top.Depth})
		}
		unread = survey.Worse(unread, err)
	}
	var err error
	if len(found) == 0 {
		found, err = findFiles(top, first, new(arrays.Finder).HDF5Files, recogniseFile)
		// In a folder of arrays, a damaged file fails only its own entry.
		if i := slices.IndexFunc(found, finding.isInFolderOfArrays); i >= 0 && !source.IsTemporary(err) {
			return finding{kind: found[i].kind, top: top}, nil
		}
	}
	if len(found) == 0 && err == nil {
		found, err = findFiles(top, first, func(f *survey.Folder) ([]source.Path, error) { return zipFiles(f), nil }, recogniseZip)
	}
	if len(found) == 0 && err == nil && !source.IsTemporary(unread) {
		found, err = lastResort(top, kinds)
		if len(found) == 1 && found[0].top == top && err == nil {
			return found[0], nil
		}
	}
	if err == nil {
		found, err = withoutRepeats(found)
	}
	switch {
	case err != nil:
		return finding{}, err
	case len(found) > 1:
		return finding{}, several(top, found)
	case source.IsTemporary(unread):
		return finding{}, fmt.Errorf("cannot tell what %s holds: %w", top, unread)
	case len(found) == 1 && found[0].depth <= maxLevels:
		one := found[0]
		if one.passedOver == nil {
			one.passedOver, err = passedOver(top, one, first, unread)
		}
		one.outranked = outranked(top, one, kinds)
		return one, cmp.Or(err, one.read())
	case len(found) == 1:
		return finding{}, unrecognised(top.Path, kinds, fmt.Sprintf("%s (%s), which is more than %d levels down; name that", found[0].top, found[0].kind.name, maxLevels))
	case unread != nil:
		return finding{}, unrecognised(top.Path, kinds, unread.Error())
	}
	return finding{}, unrecognised(top.Path, kinds, nearestToFolder(top))
}

// lastResort searches top for the kinds that have isLastResort set.
func lastResort(top *survey.Folder, kinds []*kind) (found []finding, err error) {
	last := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return !k.isLastResort })
	for _, k := range last {
		var files []finding
		switch {
		case k.files != nil:
			files, err = findFiles(top, last, func(f *survey.Folder) ([]source.Path, error) { return k.files(f), nil }, recogniseFile)
		case k.find != nil:
			var folders []*survey.Folder
			folders, err = k.find(top)
			for _, f := range folders {
				files = append(files, finding{kind: k, top: f, depth: f.Depth - top.Depth})
			}
		}
		if err != nil && !isMinor(err) {
			return nil, err
		}
		found = append(found, files...)
	}
	zipped, err := findFiles(top, last, func(f *survey.Folder) ([]source.Path, error) { return otherZipFiles(f), nil }, recogniseZip)
	return append(found, zipped...), err
}

// isInFolderOfArrays reports whether finding this file makes the whole named folder
// a source of arrays. A file of any other kind is a source by itself.
func (f finding) isInFolderOfArrays() bool { return f.kind.name == "arrays" }

// withoutRepeats drops each finding that is an earlier one under another name, such
// as a link called "latest".
func withoutRepeats(found []finding) (distinct []finding, err error) {
	var seen []source.Info
	for _, f := range found {
		info, err := f.top.Info()
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(seen, info.SameFolder) {
			distinct, seen = append(distinct, f), append(seen, info)
		}
	}
	return distinct, nil
}

// read lists the source's folder, if it is one, as its view requires.
func (f finding) read() error {
	if info, err := f.top.Info(); err != nil || !info.IsDir {
		return err
	}
	return f.top.Read()
}

// maxNamed is how many sources of a folder a message names.
const maxNamed = 10

// findFiles searches below top for files that are sources, testing the candidates of
// each folder. It stops once it has more than maxNamed. It continues after a damaged
// file, and returns the first such error together with what it found.
func findFiles(top *survey.Folder, kinds []*kind, candidates func(*survey.Folder) ([]source.Path, error),
	recognise func(source.Path, []*kind) (finding, error),
) (found []finding, err error) {
	var damaged error
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		files, err := candidates(f)
		if err != nil {
			return survey.Stop, err
		}
		for _, file := range files {
			next, err := recognise(file, kinds)
			if source.IsTemporary(err) {
				return survey.Stop, err
			}
			if err != nil && !errors.Is(err, ErrUnrecognised) {
				damaged = cmp.Or(damaged, err)
				continue
			}
			if next.kind != nil {
				next.depth = f.Depth - top.Depth + 1
				found = append(found, next)
			}
			if len(found) > maxNamed {
				return survey.Stop, nil
			}
		}
		return survey.Descend, nil
	})
	if isMinor(err) { // the search for folders has already reported it
		err = nil
	}
	return found, cmp.Or(err, damaged)
}

func several(top *survey.Folder, found []finding) error {
	var list strings.Builder
	for _, f := range found[:min(len(found), maxNamed)] {
		if f.top == top {
			fmt.Fprintf(&list, "\n  - %s outside those, which --kind %[1]s serves", f.kind.name)
		} else {
			fmt.Fprintf(&list, "\n  - %s (%s)", f.top, f.kind.name)
		}
	}
	if len(found) > maxNamed {
		list.WriteString("\n  - and more")
	}
	return fmt.Errorf("%s holds several sources; name the ones that you want:%s", top, &list)
}

func unrecognised(path source.Path, kinds []*kind, nearest string) error {
	var looked strings.Builder
	for _, k := range kinds {
		fmt.Fprintf(&looked, "\n  - %s", k.signs)
	}
	return fmt.Errorf("%s %w. Looked for:%s\nNearest: %s", path, ErrUnrecognised, &looked, nearest)
}

// FindData describes the source that root is or holds, if there is exactly one. It
// ignores a folder that has p1/ or p2/ but no shard, such as an export.
func FindData(root source.Path) (description string, ok bool) {
	found, err := recognise(root, kinds)
	if err != nil {
		return "", false
	}
	if found.kind.name == "calculations" && !found.kind.isLastResort && !found.top.IsZarr() {
		if shard, _ := arrays.FirstZarr(found.top); shard == nil {
			return "", false
		}
	}
	return fmt.Sprintf("%s (%s)", found.top, found.kind.name), true
}
