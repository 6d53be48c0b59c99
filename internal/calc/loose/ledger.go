package loose

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A ledger holds what an export's record and checksum lists say about the files of
// its calculations. An export has millions of files, so paths are stored as hashes
// (see [record.Key]).
type ledger struct {
	root      source.Path
	hasRecord bool
	// entries maps a folder to the names that it must contain, as indexes into names.
	// positions is the inverse of names, and is needed only while the ledger is built.
	entries   map[uint64][]int32
	names     []string
	positions map[string]int32
	// These are filled only under [Options.CheckWhole].
	sums    map[uint64]uint64 // the first 8 bytes of each file's SHA-256
	written map[uint64]written
}

// A written is what the export's record says about a file.
type written struct {
	size, modified int64
	crc            uint32
}

// An exportPlace is a path within an export. The zero value means outside any
// export.
type exportPlace struct {
	ledger *ledger // nil if the export has neither a record nor checksum lists
	path   string
}

func (p exportPlace) inside(name string) exportPlace {
	if p.ledger == nil {
		return exportPlace{}
	}
	return exportPlace{p.ledger, path.Join(p.path, name)}
}

// isInLedger reports whether the ledger lists the folder at p, so that a lost file
// there would be noticed.
func (p exportPlace) isInLedger() bool {
	return p.ledger != nil && p.ledger.entries[record.Key(p.path)] != nil
}

// ledgerAround looks above dir for an export that has it in a tier, and returns the
// place of dir in that export.
func (src *looseSource) ledgerAround(dir source.Path) (exportPlace, error) {
	for root, below := range record.Around(dir, calc.Tiers...) {
		top, err := src.ledgerAt(root)
		if top.ledger != nil || err != nil {
			return top.inside(below), err
		}
	}
	return exportPlace{}, nil
}

// ledgerAt is like ledgerOf, but lists the folder itself and caches the result.
func (src *looseSource) ledgerAt(root source.Path) (exportPlace, error) {
	src.ledgersLock.Lock()
	defer src.ledgersLock.Unlock()
	if known, ok := src.ledgers[root.String()]; ok {
		return known, nil
	}
	entries, err := root.List()
	if errors.Is(err, fs.ErrPermission) { // a folder may be shared without those above it
		return exportPlace{}, nil
	}
	if err != nil {
		return exportPlace{}, err
	}
	top, err := src.ledgerOf(root, entries)
	if err == nil {
		src.ledgers[root.String()] = top
	}
	return top, err
}

// ledgerOf reads the ledger of root, given its entries, and returns the place of the
// export's top. It returns the zero place if root has neither a record nor checksum
// lists, and refuses an export that is unfinished.
func (src *looseSource) ledgerOf(root source.Path, entries []source.Entry) (exportPlace, error) {
	marks, err := record.MarksOf(root, entries)
	hasTier := slices.ContainsFunc(entries, func(e source.Entry) bool { return slices.Contains(calc.Tiers, e.Name) })
	if err != nil || !marks.HasRecord && (marks.Lists == nil || !hasTier) {
		return exportPlace{}, err
	}
	l := &ledger{root: root, hasRecord: marks.HasRecord, entries: make(map[uint64][]int32), positions: make(map[string]int32)}
	if src.CheckWhole {
		l.sums, l.written = make(map[uint64]uint64), make(map[uint64]written)
	}
	cause := errors.Join(sumlist.MissingParts(root.String(), marks.Lists)...)
	if l.hasRecord {
		_, cause = record.EachFile(root, func(line record.Line) {
			if l.add(line.Path) && l.written != nil {
				l.written[record.Key(line.Path)] = written{line.Size, line.Modified, line.CRC}
			}
		})
	}
	for _, part := range marks.Lists { // they may be older than the record, and have more files
		cause = cmp.Or(cause, l.readList(part))
	}
	l.positions = nil
	if cause != nil {
		cause = src.Log.LeaveOut("this check", cause)
	}
	return exportPlace{l, "."}, cause
}

func (l *ledger) readList(part parallel.Part) error {
	for entry, err := range record.Listed(l.root, part) {
		if err != nil {
			return err
		}
		if at := path.Clean(entry.Path); l.add(at) && l.sums != nil {
			l.sums[record.Key(at)] = binary.BigEndian.Uint64(entry.Sum[:])
		}
	}
	return nil
}

// add notes a file and the folders above it, and reports whether it lies in a tier.
func (l *ledger) add(at string) bool {
	if top, _, _ := strings.Cut(at, "/"); !slices.Contains(calc.Tiers, top) {
		return false
	}
	for isNew := true; isNew && at != "."; at = path.Dir(at) {
		name, folder := path.Base(at), record.Key(path.Dir(at))
		if _, isKnown := l.positions[name]; !isKnown {
			name = strings.Clone(name)
			l.positions[name], l.names = int32(len(l.names)), append(l.names, name)
		}
		isNew = l.entries[folder] == nil
		l.entries[folder] = append(l.entries[folder], l.positions[name])
	}
	return true
}

// checkListing fails if a folder lacks an entry that was exported into it. Without a
// record, the only sign of an unfinished export is a temporary file.
func (src *looseSource) checkListing(dir source.Path, folder exportPlace, sorted []source.Entry) error {
	if src.isExport && (folder.ledger == nil || !folder.ledger.hasRecord) && hasFile(sorted, atomicfile.IsTemp) {
		cause := fmt.Errorf("%s %w: an export into it was stopped, or is still running. Run that export again", dir, omission.ErrIncomplete)
		if err := src.Log.LeaveOut("this check", cause); err != nil {
			return err
		}
	}
	if folder.ledger == nil {
		return nil
	}
	l := folder.ledger
	for _, position := range l.entries[record.Key(folder.path)] {
		name := l.names[position]
		if _, found := slices.BinarySearchFunc(sorted, name, func(e source.Entry, name string) int { return strings.Compare(e.Name, name) }); !found {
			return src.Log.LeaveOut("this check", record.Lacks(l.root.String(), path.Join(folder.path, name)))
		}
	}
	return nil
}

// checkAll is checkListing for a folder of an export and all below it.
func (src *looseSource) checkAll(folder exportPlace) error {
	for level := []exportPlace{folder}; len(level) > 0; {
		err := parallel.For(len(level), parallel.IO, func(i int) error {
			dir := folder.ledger.root.Join(level[i].path)
			entries, err := dir.List()
			if errors.Is(err, fs.ErrNotExist) { // the check of its parent has reported that
				return nil
			} else if err != nil {
				return err
			}
			return src.checkListing(dir, level[i], entries)
		})
		if err != nil {
			return err
		}
		var next []exportPlace
		for _, p := range level {
			for _, position := range slices.Compact(slices.Sorted(slices.Values(p.ledger.entries[record.Key(p.path)]))) {
				if inner := p.inside(p.ledger.names[position]); inner.isInLedger() {
					next = append(next, inner)
				}
			}
		}
		level = next
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checkOf returns a function that verifies a file against the export's checksum, or
// nil if there is none. This keeps pack from giving fresh checksums to damaged data.
func (src *looseSource) checkOf(at exportPlace, file *source.File) func() error {
	if at.ledger == nil {
		return nil
	}
	sum, isListed := at.ledger.sums[record.Key(at.path)]
	logged, isLogged := at.ledger.written[record.Key(at.path)]
	// Users may edit a file. That changes its time, and the recorded CRC no longer
	// applies.
	isLogged = isLogged && logged.size == file.Size() && logged.modified == file.ModTime().Unix()
	if !isListed && !isLogged {
		return nil
	}
	check := parallel.Once(func() (struct{}, error) {
		sha, crc := sha256.New(), crc32.New(castagnoli)
		var to io.Writer = crc
		if isListed {
			to = sha
		}
		_, err := io.CopyBuffer(to, io.NewSectionReader(file, 0, file.Size()), make([]byte, min(file.Size()+1, 256<<10)))
		switch {
		case err != nil:
		case isListed && binary.BigEndian.Uint64(sha.Sum(nil)) != sum:
			err = fmt.Errorf("%s: its SHA-256 is not the one on the export's list; export it again or, if you changed it, remove the list", file.Name())
		case !isListed && crc.Sum32() != logged.crc:
			err = fmt.Errorf("%s: its checksum is not the one in the export's record, although its time is; remove it, and export it again", file.Name())
		}
		return struct{}{}, err
	})
	return func() error { _, err := check(); return err }
}
