package record

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// Check returns why the export at root is not whole, or nil. It looks for the files
// whose paths wanted accepts. An export without a record passes, and is reported.
func Check(root source.Path, wanted func(path string) bool) (hasRecord bool, err error) {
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
	return true, Missing(root, func(visit func(string)) error {
		return survey.EachFile(func(path string) {
			if wanted(path) {
				visit(path)
			}
		})
	})
}

// Missing returns an error if the export at root lacks any of the files that each visits.
func Missing(root source.Path, each func(visit func(path string)) error) error {
	var group errgroup.Group
	group.SetLimit(parallel.IO)
	err := each(func(path string) {
		group.Go(func() error {
			_, err := root.Join(path).Stat()
			if errors.Is(err, fs.ErrNotExist) {
				return Lacks(root.String(), path)
			}
			return err
		})
	})
	return cmp.Or(err, group.Wait())
}

// Lacks returns the error for a file that is gone from a folder of an export.
func Lacks(folder, path string) error {
	return fmt.Errorf("%s %w: it lacks %s, which was exported. Run the export or its copy again. If that is on purpose, %s", folder, omission.ErrIncomplete, path, startAnew)
}

// CheckAround is [Check] for a folder that is an export, or that lies in one of
// the named folders at the top of one. It looks for the files in those alone.
func CheckAround(dir source.Path, tops ...string) error {
	isBelow := func(outer string) func(string) bool {
		return func(path string) bool { return strings.HasPrefix(path+"/", outer+"/") }
	}
	hasRecord, err := Check(dir, func(path string) bool {
		return slices.ContainsFunc(tops, func(top string) bool { return isBelow(top)(path) })
	})
	location := dir.String()
	if resolved, err := filepath.EvalSymlinks(location); err == nil && !dir.IsNested() {
		location = resolved
	}
	for at := location; !hasRecord && err == nil && path.IsAbs(at) && at != "/"; at = path.Dir(at) {
		if !slices.Contains(tops, path.Base(at)) {
			continue
		}
		root, outside := dir.Follow(path.Dir(at))
		if outside != nil { // it lies in a zip file
			break
		}
		hasRecord, err = Check(root, isBelow(path.Base(at)+location[len(at):]))
	}
	return err
}
