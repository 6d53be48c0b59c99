package export

import (
	"bufio"
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/record"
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

// prepareLists finds out whether the export has to keep up lists of checksums. In
// a folder without a record, it returns the lines that make those of an earlier
// release export's own.
func (e *exporter) prepareLists() (adopted []record.Line, err error) {
	parts, err := sumlist.Find(e.To)
	if err != nil || parts == nil {
		return nil, err
	}
	isOurs := e.isOurList
	if !e.hasRecord() {
		for _, part := range parts {
			line, ok, err := e.adoptList(part)
			if err != nil {
				return nil, err
			}
			if ok {
				adopted = append(adopted, line)
			}
		}
		isOurs = func(part plan.Part) (bool, error) {
			return slices.ContainsFunc(adopted, func(l record.Line) bool { return l.Path == sumlist.Name(part) }), nil
		}
	}
	for i := 0; i < len(parts) && e.sums == nil; i++ {
		if ours, err := isOurs(parts[i]); err != nil {
			return nil, err
		} else if ours {
			e.sums = newChecksums()
		}
	}
	if e.Checksums && slices.Contains(parts, e.part) {
		if ours, err := isOurs(e.part); !ours || err != nil {
			return nil, cmp.Or(err, e.inTheWay(sumlist.Name(e.part)))
		}
	}
	return adopted, nil
}

// adoptList takes a list for export's own if it is exactly as export writes them,
// and lists files that are there.
func (e *exporter) adoptList(part plan.Part) (line record.Line, ok bool, err error) {
	name, sums := sumlist.Name(part), make(map[string]*sumlist.Sum)
	for entry, err := range sumlist.Read(e.pathOf(name)) {
		top, _, _ := strings.Cut(entry.Path, "/")
		if err != nil || !slices.Contains(plan.TopFolders, top) {
			return line, false, nil // it is left alone
		}
		if _, err := os.Stat(e.pathOf(top)); len(sums) == 0 && err != nil {
			return line, false, ignoreAbsence(err)
		}
		sums[entry.Path] = &entry.Sum
	}
	crc, size := crc32.New(castagnoli), new(atomic.Int64)
	_ = writeList(countingWriter{crc, size}, sums) // a hash does not fail
	found, err := crcOf(e.pathOf(name))
	line = record.Line{Kind: record.Wrote, Path: name, File: record.File{Size: size.Load(), CRC: found}}
	return line, found == crc.Sum32() && (len(sums) > 0 || part.Count > 1), err
}

// isOurList reads the record anew, since other parts may be changing the list.
func (e *exporter) isOurList(part plan.Part) (bool, error) {
	name := sumlist.Name(part)
	onDisk, err := os.Lstat(e.pathOf(name))
	if err != nil || e.isSpared(onDisk) {
		return errors.Is(err, fs.ErrNotExist), ignoreAbsence(err)
	}
	known, err := readFacts(e.pathOf(record.Folder), func(record.Name) bool { return true }, func(path string) bool { return path == name })
	if err != nil {
		return false, err
	}
	return hasContentOf(e.pathOf(name), onDisk, known)
}

// saveChecksums adds this export's files to the list of its part, and corrects
// their lines in its other lists.
func (e *exporter) saveChecksums() error {
	if e.DryRun {
		e.files.Add(1)
		e.bytes.Add(logLineSize(sumlist.Name(e.part)))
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
			if err := e.updateList(part); err != nil && !errors.Is(err, errUsersList) {
				return err
			}
		}
	}
	if err := e.updateList(e.part); !errors.Is(err, errUsersList) {
		return err
	}
	return e.goOnAfter(sumlist.Name(e.part), e.inTheWay(sumlist.Name(e.part)))
}

var errUsersList = errors.New("the list is the user's")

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
// exports do not lose each other's lines. The list is synced, since a torn one
// would pass for the user's.
func (e *exporter) updateList(part plan.Part) error {
	name, crc, size := sumlist.Name(part), crc32.New(castagnoli), new(atomic.Int64)
	logIt := func(string) error {
		line := record.Line{Kind: record.Wrote, Path: name, File: record.File{Size: size.Load(), CRC: crc.Sum32()}}
		return cmp.Or(e.log.add(line), e.log.file.Sync())
	}
	return atomicfile.Write(e.pathOf(name), atomicfile.Options{Mode: 0o644, Sync: true, Finish: logIt}, func(w io.Writer) error {
		if ours, err := e.isOurList(part); !ours || err != nil {
			return cmp.Or(err, errUsersList)
		}
		sums := make(map[string]*sumlist.Sum)
		for entry, err := range sumlist.Read(e.pathOf(name)) {
			switch sum, ours := e.sums.byPath[entry.Path]; {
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
		return writeList(countingWriter{io.MultiWriter(w, crc), size}, sums)
	})
}
