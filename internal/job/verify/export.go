package verify

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source"
)

// Export checks one part of the files in a local folder against its checksum lists,
// and writes a line to out for each damage. It also returns what it could not check:
// the files that no list has, and the parts of the export that have not finished.
func Export(root source.Path, lists []parallel.Part, part parallel.Part, out io.Writer) (totals Totals, leftOut []error, err error) {
	listing := progress.Busy("reading the lists of checksums")
	defer listing.Finish()
	dir := root.String()
	entries, listed, leftOut := readLists(dir, lists, part)
	if part.Index == 0 {
		hasRecord, cause := record.Check(root, func(path string) bool { return !listed[path] })
		unlisted, err := plan.Unlisted(dir, listed)
		switch {
		case err != nil:
			return totals, nil, err
		case cause != nil:
			leftOut = append(leftOut, cause)
		case !hasRecord || unlisted != nil:
			leftOut = append(leftOut, sumlist.MissingParts(dir, lists)...)
		}
		for _, at := range unlisted {
			leftOut = append(leftOut, fmt.Errorf("%s: is on no checksum list", filepath.Join(dir, at)))
		}
	}
	listing.Finish()
	v := &verifier{out: out}
	bar := progress.New("verifying", "files", int64(len(entries)))
	defer bar.Finish()
	err = parallel.For(len(entries), 2*parallel.Cores, func(i int) error {
		defer bar.Add(1)
		path := filepath.Join(dir, entries[i].Path)
		sum, size, err := sumlist.OfFileShown(path, bar)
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

// readLists returns the entries that this part has to check, and the paths in all lists.
// An entry that is on several lists counts once.
func readLists(dir string, lists []parallel.Part, part parallel.Part) (entries []sumlist.Entry, listed map[string]bool, faults []error) {
	listed = make(map[string]bool)
	seen := make(map[sumlist.Entry]bool)
	for _, list := range lists {
		for entry, err := range sumlist.Read(filepath.Join(dir, sumlist.Name(list))) {
			if err != nil {
				faults = append(faults, err)
				continue
			}
			if !seen[entry] && len(seen)%part.Count == part.Index {
				entries = append(entries, entry)
			}
			seen[entry], listed[entry.Path] = true, true
		}
	}
	return entries, listed, faults
}
