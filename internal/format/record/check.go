package record

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// EachFile visits the log lines of each file that the export at root must have. It fails
// if the export has not finished. If root has no record, it returns false and no error.
func EachFile(root source.Path, visit func(Line)) (hasRecord bool, err error) {
	entries, err := root.Join(Folder).List()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var names []Name
	for _, entry := range entries {
		if name, ok := ParseName(entry.Name); ok {
			names = append(names, name)
		}
	}
	survey, err := NewSurvey(names, func(name Name) (io.ReadCloser, error) {
		file, err := root.Join(Folder).Join(name.String()).Open()
		if err != nil {
			return nil, err
		}
		return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil
	})
	if err != nil {
		return true, fmt.Errorf("%s: %w", root, err)
	}
	if cause := survey.Unfinished(); cause != nil {
		return true, fmt.Errorf("%s %w: %w", root, omission.ErrIncomplete, cause)
	}
	return true, survey.EachFile(visit)
}

// Check calls [EachFile], and checks that each file whose path wanted accepts still exists.
func Check(root source.Path, wanted func(path string) bool) (hasRecord bool, err error) {
	var group errgroup.Group
	group.SetLimit(parallel.IO)
	hasRecord, err = EachFile(root, func(line Line) {
		if !wanted(line.Path) {
			return
		}
		group.Go(func() error {
			_, err := root.Join(line.Path).Stat()
			if errors.Is(err, fs.ErrNotExist) {
				return Lacks(root.String(), line.Path)
			}
			return err
		})
	})
	return hasRecord, cmp.Or(err, group.Wait())
}

// Lacks returns the error for a file that is gone from a folder of an export.
func Lacks(folder, path string) error {
	return fmt.Errorf("%s %w: it lacks %s, which was exported. Run the export or its copy again. If that is on purpose, %s", folder, omission.ErrIncomplete, path, startAnew)
}

// Around yields the folders above dir that could be the root of an export, nearest
// first: the parent of each folder on the way to dir whose name is in tops. With each it
// yields the path from there to dir. It resolves links in dir first.
func Around(dir source.Path, tops ...string) iter.Seq2[source.Path, string] {
	return func(yield func(source.Path, string) bool) {
		location := dir.String()
		if resolved, err := filepath.EvalSymlinks(location); err == nil && !dir.IsNested() {
			location = resolved
		}
		for at := location; path.IsAbs(at) && at != "/"; at = path.Dir(at) {
			if !slices.Contains(tops, path.Base(at)) {
				continue
			}
			root, outside := dir.Follow(path.Dir(at)) // fails inside a zip file
			if outside != nil || !yield(root, path.Base(at)+location[len(at):]) {
				return
			}
		}
	}
}

// CheckAround calls [Check] for the export that dir belongs to. If dir is the export's
// root, it checks the files below top. If dir lies in an export's folder top, it checks
// the files below dir.
func CheckAround(dir source.Path, top string) error {
	isBelow := func(outer string) func(string) bool {
		return func(path string) bool { return strings.HasPrefix(path+"/", outer+"/") }
	}
	hasRecord, err := Check(dir, isBelow(top))
	for root, below := range Around(dir, top) {
		if !hasRecord && err == nil {
			hasRecord, err = Check(root, isBelow(below))
		}
	}
	return err
}
