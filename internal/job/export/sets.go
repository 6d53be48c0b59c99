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
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A set is a folder whose files make sense only together. See [tree.SetVersion].
// The zero value stands for none.
type set struct {
	id            uint32 // a digest of its path
	version       source.Digest
	isCalculation bool
}

// setOf returns the set that the files in a directory belong to, given that of its
// parent, and whether it begins there.
func setOf(item plan.Item, outer set) (in set, begins bool) {
	version := tree.SetVersion(item.Node.(views.Dir))
	if version == 0 {
		return outer, false
	}
	return set{crc32.Checksum([]byte(item.Path), castagnoli) | 1, version, item.Record}, true
}

// review deals with the files in a set's folder that earlier exports have written
// and this one does not plan. Each is brought up to date if the tree can make it,
// and is otherwise removed if it is of another version.
//
// planned is the folder in this export, and whole the same without any filter.
// Either is nil if there is no such folder.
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
			err = e.reviewFile(in, below, func() (product, error) {
				file, err := childOf[views.File](whole, entry.Name())
				if file == nil || err != nil {
					return product{}, err
				}
				return fileProduct(file, in), nil
			})
		}
		if err := e.goOnAfter(below, err); err != nil {
			return err
		}
	}
	return nil
}

// lists reports whether dir has a name, or may have it.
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
	// A batch that the epoch lacks must not stay in it, whoever has put it there.
	if _, notNumber := strconv.Atoi(path.Base(at)); notNumber == nil && whole == nil && wholeParent != nil && strings.HasPrefix(at, "batches/") {
		if ignoreAbsence(unix.Rmdir(e.pathOf(at))) != nil {
			return e.inTheWay(at)
		}
	}
	return nil
}

// reviewFile is review for one file. current returns what it would be now, which
// has no write if the tree cannot make it.
func (e *exporter) reviewFile(in set, at string, current func() (product, error)) error {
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
	// Those that describe other contents of the path say nothing of this one.
	if own := slices.DeleteFunc(slices.Clone(known), func(f fact) bool { return !f.isOf(onDisk) }); len(own) > 0 {
		known = own
	}
	isSameVersion := slices.ContainsFunc(known, func(f fact) bool { return f.Version == in.version })
	if e.Partial { // neither an absent file nor an absent scalar proves anything
		if isSameVersion {
			return nil
		}
		return fileError{fmt.Errorf("%s is of another version of its source, and a partial download cannot replace it. Remove it", e.pathOf(at))}
	}
	p, err := current()
	if err != nil {
		return err
	}
	// A calculation can make every file that belongs in its folder, so one that it
	// lacks is left over even if the shard was rewritten within the same second.
	if p.write == nil && in.isCalculation && path.Ext(at) != ".npz" {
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

// reviewUnlogged is reviewFile for a file of unknown version, as an archive or an
// earlier release leaves it. One that is newer than its sources is the user's.
func (e *exporter) reviewUnlogged(at string, onDisk fs.FileInfo, current func() (product, error)) error {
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
	e.sums.note(at, nil)
	return e.log.add(record.Line{Kind: record.Removed, Path: at})
}
