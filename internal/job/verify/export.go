package verify

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/progress"
	"github.com/shardfs/shardfs/internal/job/sumlist"
)

// Export checks one part of the files in dir against its checksum lists, and
// writes a line to out for each damage. It also returns what it could not check:
// the files that no list has, and the lists that are missing.
func Export(dir string, part plan.Part, out io.Writer) (totals Totals, leftOut []error, err error) {
	lists, err := sumlist.Find(dir)
	if err != nil {
		return totals, nil, err
	}
	entries, listed, leftOut := readLists(dir, lists, part)
	if part.Index == 0 {
		unlisted, err := sumlist.Unlisted(dir, listed)
		if err != nil {
			return totals, nil, err
		}
		leftOut = append(leftOut, missingLists(dir, lists)...)
		for _, at := range unlisted {
			leftOut = append(leftOut, fmt.Errorf("%s: is on no checksum list", filepath.Join(dir, at)))
		}
	}
	v := &verifier{out: out}
	bar := progress.New("verifying", int64(len(entries)))
	defer bar.Finish()
	err = parallel.For(len(entries), 2*parallel.Cores, func(i int) error {
		defer bar.Add(1)
		path := filepath.Join(dir, entries[i].Path)
		sum, size, err := sumlist.OfFile(path)
		if err == nil && sum != entries[i].Sum {
			err = errors.New("its SHA-256 is not the one on the list")
		}
		found := findings{files: 1, bytes: size}
		if err != nil {
			found = findings{}
			found.add(path, err)
		}
		return v.report(&found)
	})
	return v.totals, leftOut, err
}

// readLists returns the entries that fall to a part, and the paths of all.
func readLists(dir string, lists []plan.Part, part plan.Part) (entries []sumlist.Entry, listed map[string]bool, faults []error) {
	listed = make(map[string]bool)
	line := 0
	for _, list := range lists {
		for entry, err := range sumlist.Read(filepath.Join(dir, sumlist.Name(list))) {
			if err != nil {
				faults = append(faults, err)
				continue
			}
			if line%part.Count == part.Index {
				entries = append(entries, entry)
			}
			line++
			listed[entry.Path] = true
		}
	}
	return entries, listed, faults
}

// missingLists names the first missing part of each job array that has left a list.
func missingLists(dir string, lists []plan.Part) (faults []error) {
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
			name := sumlist.Name(plan.Part{Index: first, Count: count})
			faults = append(faults, fmt.Errorf("%s: is missing; %d of %d parts have not finished", filepath.Join(dir, name), count-len(indexes), count))
		}
	}
	return faults
}
