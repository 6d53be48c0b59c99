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
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/job/plan"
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

// prepareLists looks for checksum lists in To that export wrote, and turns on checksums if
// there are any. It returns log lines that record those lists as export's own. A list
// needs such a line if it is a legacy one, or was written with another number of parts.
func (e *exporter) prepareLists() (adopted []record.Line, err error) {
	parts, err := sumlist.Find(e.To)
	if err != nil || parts == nil {
		return nil, err
	}
	hasRecord := e.hasRecord()
	known, err := e.factsOfLists()
	if err != nil {
		return nil, err
	}
	var ours []parallel.Part
	for _, part := range parts {
		if hasRecord && e.sums != nil && part != e.part && part.Count == e.part.Count {
			continue // it is in the log of its own part
		}
		line, isOurs, err := e.identifyList(part, hasRecord, known)
		switch {
		case err != nil:
			return nil, err
		case isOurs:
			ours, adopted, e.sums = append(ours, part), append(adopted, line), cmp.Or(e.sums, newChecksums())
		case e.Checksums && part == e.part:
			return nil, e.inTheWay(sumlist.Name(part))
		}
	}
	if !hasRecord && sumlist.MissingParts(e.To, ours) != nil {
		err = e.logLegacyParts(ours)
	}
	return adopted, err
}

// identifyList reports whether export wrote a part's list as it is now, and returns the
// log line that describes it.
func (e *exporter) identifyList(part parallel.Part, hasRecord bool, known facts) (line record.Line, isOurs bool, err error) {
	name := sumlist.Name(part)
	onDisk, err := os.Lstat(e.pathOf(name))
	if err != nil || !onDisk.Mode().IsRegular() || e.isProtected(onDisk) {
		return line, false, err
	}
	line = record.Line{Kind: record.Wrote, Path: name, File: record.File{Size: onDisk.Size()}}
	if line.CRC, err = crcOf(e.pathOf(name)); err != nil {
		return line, false, err
	}
	if hasRecord {
		return line, slices.ContainsFunc(known.about(name), func(f fact) bool { return f.Size == line.Size && f.CRC == line.CRC }), nil
	}
	isOurs, err = e.isLegacyList(part, onDisk, line.CRC)
	return line, isOurs, err
}

// logLegacyParts writes a log for each part of a legacy export that has finished. The
// record then shows that the other parts are still missing.
func (e *exporter) logLegacyParts(parts []parallel.Part) error {
	for _, part := range parts {
		var lines []record.Line
		for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
			if err != nil {
				return err
			}
			lines = append(lines, record.Line{Kind: record.Wrote, Path: entry.Path, File: record.File{Size: unknownSize}})
		}
		log, err := startLog(e.pathOf(record.Folder), record.Name{Part: part.Index, Parts: part.Count}, 0, lines)
		if err == nil {
			err = log.end(true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isLegacyList reports whether a legacy export wrote a list, whose CRC is found. The list
// must be byte for byte what export would write for its entries. Unless it belongs to one
// of several parts, it must also cover every exported file that is older than itself.
func (e *exporter) isLegacyList(part parallel.Part, onDisk fs.FileInfo, found uint32) (bool, error) {
	sums, listed := make(map[string]*sumlist.Sum), make(map[string]bool)
	for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
		top, _, _ := strings.Cut(entry.Path, "/")
		if err != nil || !slices.Contains(record.TopFolders, top) {
			return false, nil // the list is the user's
		}
		if _, err := os.Stat(e.pathOf(top)); len(sums) == 0 && err != nil {
			return false, ignoreAbsence(err)
		}
		sums[entry.Path], listed[entry.Path] = &entry.Sum, true
	}
	crc := crc32.New(castagnoli)
	_ = writeList(crc, sums) // a hash does not fail
	if found != crc.Sum32() || part.Count > 1 {
		return found == crc.Sum32(), nil
	}
	parts, err := sumlist.Find(e.To)
	if err != nil {
		return false, err
	}
	unlisted, err := e.unlisted(parts, listed)
	return len(sums) > 0 && !slices.ContainsFunc(unlisted, func(at string) bool {
		file, err := os.Lstat(e.pathOf(at))
		return err == nil && changeTime(file) <= changeTime(onDisk)
	}), err
}

// unlisted returns the exported files that are neither among listed nor on the parts' lists.
func (e *exporter) unlisted(parts []parallel.Part, listed map[string]bool) ([]string, error) {
	for _, part := range parts {
		for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
			listed[entry.Path] = listed[entry.Path] || err == nil
		}
	}
	return plan.Unlisted(e.To, listed)
}

// factsOfLists returns what the logs say about files at the top of the export, where the
// lists are.
func (e *exporter) factsOfLists() (facts, error) {
	return readFacts(e.pathOf(record.Folder), func(record.Name) bool { return true }, func(path string) bool {
		return !strings.Contains(path, "/")
	})
}

// isOurList reports whether export may write a part's list, because that is absent or as
// export wrote it. It reads the record again, since other parts may have changed the list.
func (e *exporter) isOurList(part parallel.Part) (bool, error) {
	name := sumlist.Name(part)
	onDisk, err := os.Lstat(e.pathOf(name))
	if err != nil || e.isProtected(onDisk) {
		return errors.Is(err, fs.ErrNotExist), ignoreAbsence(err)
	}
	known, err := e.factsOfLists()
	if err != nil {
		return false, err
	}
	return hasContentOf(e.pathOf(name), onDisk, known.about(name))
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

// addUnlisted adds the checksums of files that earlier exports wrote without --checksums.
// A file that has changed since it was exported is reported, and gets no checksum.
func (e *exporter) addUnlisted(parts []parallel.Part) error {
	listed := make(map[string]bool, len(e.sums.byPath))
	for at := range e.sums.byPath {
		listed[at] = true
	}
	unlisted, err := e.unlisted(parts, listed)
	if err != nil {
		return err
	}
	return parallel.For(len(unlisted), parallel.Cores, func(i int) error {
		at := unlisted[i]
		known, knownErr := e.known.about(at)
		onDisk, err := os.Lstat(e.pathOf(at))
		if err := cmp.Or(knownErr, err); err != nil {
			return err
		}
		if isSound, err := hasContentOf(e.pathOf(at), onDisk, known); err != nil || len(known) > 0 && !isSound {
			return e.goOnAfter(at, cmp.Or(err, e.inTheWay(at)))
		}
		sum, _, err := sumlist.OfFile(e.pathOf(at))
		e.sums.note(at, &sum)
		return err
	})
}

// contradicts reports whether a part's list has a line that this export has made wrong.
func (e *exporter) contradicts(part parallel.Part) bool {
	for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
		if sum, ours := e.sums.byPath[entry.Path]; err == nil && ours && (sum == nil || *sum != entry.Sum) {
			return true
		}
	}
	return false
}

// updateList rewrites a part's list with the checksums of this export. It reads the list
// while it holds the lock for writing it, so that two exports do not lose each other's
// lines. It syncs the list, since a half-written one would later be mistaken for the
// user's.
func (e *exporter) updateList(part parallel.Part) error {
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
