package export

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/sumlist"
)

// checksums collects the sums of the files that an export has written or kept.
// The nil value collects nothing.
type checksums struct {
	mu     sync.Mutex
	byPath map[string]*sumlist.Sum // nil for a file that was removed
}

func newChecksums() *checksums { return &checksums{byPath: make(map[string]*sumlist.Sum)} }

func (c *checksums) note(at string, sum *sumlist.Sum) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.byPath[at] = sum
	}
}

// writeList writes the sums in the order of their paths.
func writeList(to io.Writer, sums map[string]*sumlist.Sum) error {
	w := bufio.NewWriter(to)
	for _, at := range slices.Sorted(maps.Keys(sums)) {
		if sums[at] != nil {
			_, _ = w.WriteString(sumlist.Entry{Path: at, Sum: *sums[at]}.Line()) // Flush has the error
		}
	}
	return w.Flush()
}

// saveChecksums adds this export's files to the list of its part, and corrects
// their lines in every other list.
func (e *exporter) saveChecksums() error {
	if e.DryRun {
		e.files.Add(1)
		return writeList(countingWriter{io.Discard, &e.bytes}, e.sums.byPath)
	}
	parts, err := sumlist.Find(e.To)
	if err != nil {
		return err
	}
	if e.Checksums && e.part.Count == 1 {
		if err := e.addUnlisted(parts); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if part != e.part && e.contradicts(part) {
			if err := e.updateList(part); err != nil {
				return err
			}
		}
	}
	return e.updateList(e.part)
}

// addUnlisted takes in the files of earlier exports that had no checksums.
func (e *exporter) addUnlisted(parts []plan.Part) error {
	listed := make(map[string]bool, len(e.sums.byPath))
	for at := range e.sums.byPath {
		listed[at] = true
	}
	for _, part := range parts {
		for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
			listed[entry.Path] = listed[entry.Path] || err == nil
		}
	}
	unlisted, err := sumlist.Unlisted(e.To, listed)
	if err != nil {
		return err
	}
	return parallel.For(len(unlisted), parallel.Cores, func(i int) error {
		sum, _, err := sumlist.OfFile(e.pathOf(unlisted[i]))
		e.sums.note(unlisted[i], &sum)
		return err
	})
}

// contradicts reports whether a part's list has a line that this export has made wrong.
func (e *exporter) contradicts(part plan.Part) bool {
	for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
		if sum, ours := e.sums.byPath[entry.Path]; err == nil && ours && (sum == nil || *sum != entry.Sum) {
			return true
		}
	}
	return false
}

// updateList reads the list while it holds the lock for writing it, so that two
// exports do not lose each other's lines.
func (e *exporter) updateList(part plan.Part) error {
	path := e.pathOf(sumlist.Name(part))
	return atomicfile.Write(path, atomicfile.Options{Mode: 0o644}, func(w io.Writer) error {
		sums := make(map[string]*sumlist.Sum)
		for entry, err := range sumlist.Read(path) {
			switch sum, ours := e.sums.byPath[entry.Path]; {
			case errors.Is(err, sumlist.ErrMalformed):
				e.Log.Warn("dropped a line of a checksum list", "cause", err.Error())
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return err
			case ours:
				sums[entry.Path] = sum
			default:
				sums[entry.Path] = &entry.Sum
			}
		}
		if part == e.part {
			maps.Copy(sums, e.sums.byPath)
		}
		return writeList(w, sums)
	})
}
