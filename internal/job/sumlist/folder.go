package sumlist

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// IsExport reports whether dir has the lists of an export. A source may come
// with a list of its own, which names other folders or the files of a shard.
func IsExport(dir string) bool {
	parts, _ := Find(dir) // what cannot be read here is reported as a source
	for _, part := range parts {
		for entry, err := range Read(filepath.Join(dir, Name(part))) {
			if err == nil {
				top, _, _ := strings.Cut(entry.Path, "/")
				inShard := (top == "p1" || top == "p2") && strings.Contains(entry.Path, ".zarr/")
				return slices.Contains(plan.TopFolders, top) && !inShard
			}
		}
	}
	return false
}

// Unlisted returns the files in the exported folders of dir that are not among
// listed. Hidden files do not count.
func Unlisted(dir string, listed map[string]bool) (paths []string, err error) {
	err = plan.WalkExport(dir, func(at string, entry fs.DirEntry) error {
		if !listed[at] && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, at)
		}
		return nil
	})
	return paths, err
}

// MissingParts names the first missing part of each job array that has left a list.
func MissingParts(dir string, lists []plan.Part) (faults []error) {
	present := make(map[int][]int) // the indexes, by the number of parts
	for _, list := range lists {
		present[list.Count] = append(present[list.Count], list.Index)
	}
	for _, count := range slices.Sorted(maps.Keys(present)) {
		indexes, first := present[count], 0
		slices.Sort(indexes)
		for first < len(indexes) && indexes[first] == first {
			first++
		}
		if first < count {
			name := Name(plan.Part{Index: first, Count: count})
			faults = append(faults, fmt.Errorf("%s %w: it lacks %s, so %d of %d parts have not finished", dir, omission.ErrIncomplete, name, count-len(indexes), count))
		}
	}
	return faults
}
