package export

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/shardfs/shardfs/internal/format/record"
)

// unknownSize marks a file that is in a log only because a legacy export's checksum list
// has it.
const unknownSize = -1

// A fact is what a log says of one file.
type fact struct {
	key uint64 // the [record.Key] of its path
	record.File
	// untouchedUntil is the latest ctime that the file can have if nobody has touched it
	// since it was exported. It is 0 if the log does not show that the file was synced to
	// disk.
	untouchedUntil int64
}

// describes reports whether a file is known to be as it was written, without reading it.
func (f fact) describes(onDisk fs.FileInfo) bool {
	return f.Size == onDisk.Size() && f.isOf(onDisk) && changeTime(onDisk) <= f.untouchedUntil
}

// isOf reports whether the fact is about this very file, judging by its inode and time.
func (f fact) isOf(onDisk fs.FileInfo) bool {
	return f.Inode == inodeOf(onDisk) && f.Modified == onDisk.ModTime().Unix()
}

func inodeOf(info fs.FileInfo) uint64   { return info.Sys().(*syscall.Stat_t).Ino }
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// facts are sorted by key. A file has one for each time that it was logged.
type facts []fact

func (all facts) about(path string) facts {
	key := record.Key(path)
	first, _ := slices.BinarySearchFunc(all, key, func(f fact, key uint64) int { return cmp.Compare(f.key, key) })
	end := first
	for end < len(all) && all[end].key == key {
		end++
	}
	return all[first:end:end]
}

// A ledger holds what the record said when the export began. The export's own log is read
// at once. The logs of other plans and parts are read only when a file turns up that its
// own log does not explain.
type ledger struct {
	own    facts
	others func() (facts, error)
}

func readLedger(dir string, own record.Name) (*ledger, error) {
	l := &ledger{others: sync.OnceValues(func() (facts, error) {
		return readFacts(dir, func(name record.Name) bool { return name != own }, nil)
	})}
	var err error
	l.own, err = readFacts(dir, func(name record.Name) bool { return name == own }, nil)
	return l, err
}

func (l *ledger) about(path string) (facts, error) {
	others, err := l.others()
	return append(l.own.about(path), others.about(path)...), err
}

func logNames(dir string) (names []record.Name, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name, ok := record.ParseName(entry.Name()); ok {
			names = append(names, name)
		}
	}
	return names, ignoreAbsence(err)
}

// readFacts reads those logs in dir for which wanted is true. If only is not nil, it keeps
// just the facts about paths for which only is true.
func readFacts(dir string, wanted func(record.Name) bool, only func(path string) bool) (all facts, err error) {
	names, err := logNames(dir)
	for i := 0; i < len(names) && err == nil; i++ {
		if wanted(names[i]) {
			all, err = appendFacts(all, filepath.Join(dir, names[i].String()), only)
		}
	}
	slices.SortFunc(all, func(a, b fact) int { return cmp.Compare(a.key, b.key) })
	return all, err
}

func appendFacts(all facts, path string, only func(path string) bool) (facts, error) {
	file, err := os.Open(path)
	if err != nil {
		return all, ignoreAbsence(err) // another export has removed the log as superseded
	}
	defer file.Close()
	run, synced := len(all), len(all) // the indexes of the first fact of this run, and of its first unsynced one
	for line, err := range record.Read(file) {
		switch {
		case err != nil:
			return all, fmt.Errorf("%s: %w", path, err)
		case line.Kind == record.Start:
			run, synced = len(all), len(all)
		case line.Kind == record.Wrote && line.Size == unknownSize:
		case line.Kind == record.Wrote && (only == nil || only(line.Path)):
			all = append(all, fact{key: record.Key(line.Path), File: line.File})
		case line.Kind == record.Synced && only == nil:
			for ; synced < len(all) && int64(synced-run) < line.Count; synced++ {
				all[synced].untouchedUntil = line.Time
			}
		}
	}
	return all, nil
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
