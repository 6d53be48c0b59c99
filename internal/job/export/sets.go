package export

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A set is a folder whose files make sense only together. See [tree.SetVersion]. The zero
// value is used for files that are in no set.
type set struct {
	id            uint32 // a digest of its path
	version       source.Digest
	isCalculation bool
	// removeBatches, unless nil, must be called before a file of the set is replaced.
	removeBatches func() error
}

// setOf returns the set that the files of a directory belong to, given the set of its
// parent. It also reports whether the directory is the top of that set.
func (e *exporter) setOf(item plan.Item, outer set) (in set, begins bool) {
	version := tree.SetVersion(item.Node.(views.Dir))
	if version == 0 {
		return outer, false
	}
	in = set{id: setID(item.Path), version: version, isCalculation: item.IsCalculation}
	top, name, _ := strings.Cut(item.Path, "/")
	if top == "acts" || top == "features" || top == "cells" {
		in.removeBatches = sync.OnceValue(func() error { return e.removeBatches(name) })
	}
	return in, true
}

func setID(at string) uint32 { return crc32.Checksum([]byte(at), castagnoli) | 1 }

// removeBatches removes the batches that earlier exports wrote for a model, a feature
// cache or an experiment whose files are about to change. Their sample_index would
// otherwise point to the rows of the old files. It leaves batches that this export has,
// since those are brought up to date.
func (e *exporter) removeBatches(name string) error {
	if e.plannedBatches != nil {
		if _, err := tree.Resolve(e.plannedBatches, name); !errors.Is(err, views.ErrNotFound) {
			return nil
		}
	}
	at := path.Join("batches", name)
	entries, err := os.ReadDir(e.pathOf(at))
	if err != nil {
		return ignoreAbsence(err)
	}
	folders := []string{at}
	for _, entry := range entries { // an experiment has a set of batches for each role
		if entry.IsDir() {
			folders = append(folders, path.Join(at, entry.Name()))
		}
	}
	removed := e.removed.Load()
	for _, folder := range folders {
		// No set has the version 0, so review takes all of its files for outdated.
		if err := e.review(set{id: setID(folder)}, folder, nil, nil); err != nil {
			return err
		}
	}
	if e.removed.Load() > removed {
		for _, folder := range slices.Backward(folders) {
			_ = unix.Rmdir(e.pathOf(folder)) // fails if it still has other files
		}
	}
	return nil
}

// review handles the files in a set's folder that earlier exports wrote, but that this
// export does not include. It updates each one that the tree can still produce, and
// removes any other if it comes from another version of the set.
//
// planned is the folder as this export has it, and whole is the same folder without any
// filter. Either is nil if the tree has no such folder.
func (e *exporter) review(in set, at string, planned, whole views.Dir) error {
	entries, err := os.ReadDir(e.pathOf(at))
	if err != nil {
		return ignoreAbsence(err)
	}
	for _, entry := range entries {
		below := path.Join(at, entry.Name())
		switch {
		case atomicfile.IsTemp(entry.Name()) && in.isCalculation: // no other part writes here
			_, err = atomicfile.RemoveIfAbandoned(e.pathOf(below))
		case entry.IsDir():
			err = e.reviewFolder(in, below, planned, whole)
		case !lists(planned, entry.Name()):
			err = e.reviewFile(in, below, func() (output, error) {
				file, err := childOf[views.File](whole, entry.Name())
				if file == nil || err != nil {
					return output{}, err
				}
				return fileOutput(file, in), nil
			})
		}
		if err := e.goOnAfter(below, err); err != nil {
			return err
		}
	}
	return nil
}

// lists reports whether dir has an entry of that name. It is also true if the lookup
// fails.
func lists(dir views.Dir, name string) bool {
	if dir == nil {
		return false
	}
	i, err := dir.Find(name)
	if err != nil {
		return !errors.Is(err, views.ErrNotFound)
	}
	_, listed := dir.Entry(i)
	return listed
}

// childOf returns nil if dir has no such child.
func childOf[Node views.Node](dir views.Dir, name string) (child Node, err error) {
	if dir == nil {
		return child, nil
	}
	node, err := tree.Lookup(dir, name)
	if err != nil && !errors.Is(err, views.ErrNotFound) {
		return child, fileError{err}
	}
	child, _ = node.(Node)
	return child, nil
}

func (e *exporter) reviewFolder(in set, at string, plannedParent, wholeParent views.Dir) error {
	planned, plannedErr := childOf[views.Dir](plannedParent, path.Base(at))
	whole, err := childOf[views.Dir](wholeParent, path.Base(at))
	if err := cmp.Or(plannedErr, err); err != nil || planned != nil && tree.SetVersion(planned) != 0 {
		return err
	}
	removed := e.removed.Load()
	if err := e.review(in, at, planned, whole); err != nil || planned != nil {
		return err
	}
	if e.removed.Load() > removed && unix.Rmdir(e.pathOf(at)) == nil {
		return nil
	}
	// If the epoch no longer has this batch, the folder must go even if export did not
	// write it, since a loader would read it as part of the epoch.
	_, notNumber := strconv.Atoi(path.Base(at))
	if notNumber == nil && whole == nil && wholeParent != nil && strings.HasPrefix(at, "batches/") {
		if ignoreAbsence(unix.Rmdir(e.pathOf(at))) != nil {
			return e.inTheWay(at)
		}
	}
	return nil
}

// reviewFile reviews one file. current returns the output that the tree would produce for
// it now, whose write is nil if the tree has no such file.
func (e *exporter) reviewFile(in set, at string, current func() (output, error)) error {
	known, err := e.known.about(at)
	if err != nil {
		return err
	}
	onDisk, err := os.Lstat(e.pathOf(at))
	if err != nil {
		return ignoreAbsence(err)
	}
	if !slices.ContainsFunc(known, func(f fact) bool { return f.Set == in.id }) {
		return e.reviewUnlogged(at, onDisk, current)
	}
	// Prefer the facts about this very file to those about earlier files at its path.
	if own := slices.DeleteFunc(slices.Clone(known), func(f fact) bool { return !f.isOf(onDisk) }); len(own) > 0 {
		known = own
	}
	isSameVersion := slices.ContainsFunc(known, func(f fact) bool { return f.Version == in.version })
	if e.Partial { // a partial download may lack files and scalars that the source still has
		if isSameVersion {
			return nil
		}
		return fileError{fmt.Errorf("%s is of another version of its source, and a partial download cannot replace it. Remove it", e.pathOf(at))}
	}
	p, err := current()
	if err != nil {
		return err
	}
	// An unfiltered calculation or table has every file that belongs in its folder. So a
	// file that it lacks is a leftover, even if the version is the same because the source
	// was rewritten within one second.
	if p.write == nil && (in.isCalculation && path.Ext(at) != ".npz" || strings.HasPrefix(at, "tables/")) {
		isSameVersion = false
	}
	if isSameVersion && (p.write == nil || slices.ContainsFunc(known, func(f fact) bool { return f.Inputs == e.digestOf(p) })) {
		return nil
	}
	switch ours, err := e.isOurs(at, onDisk, time.Time{}); {
	case err != nil || !ours && isSameVersion:
		return err
	case !ours:
		return e.inTheWay(at)
	case p.write != nil:
		return e.place(at, p)
	}
	return e.remove(at)
}

// reviewUnlogged reviews a file that the record does not know, such as one from an
// unpacked archive or a legacy export. A file that is newer than its sources is taken to
// be the user's, and left alone.
func (e *exporter) reviewUnlogged(at string, onDisk fs.FileInfo, current func() (output, error)) error {
	p, err := current()
	if p.write == nil || e.Partial || onDisk.ModTime().After(p.inputs.SourceTime()) {
		return err
	}
	return e.place(at, p)
}

func (e *exporter) remove(at string) error {
	if err := ignoreAbsence(os.Remove(e.pathOf(at))); err != nil {
		return err
	}
	e.removed.Add(1)
	return e.forget(at)
}

// forget takes a file that is gone off the record and the lists of checksums.
func (e *exporter) forget(at string) error {
	e.sums.note(at, nil)
	return e.log.add(record.Line{Kind: record.Removed, Path: at})
}
