package export

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// refuseLeftovers fails if To has something that an earlier run of this command wrote, that
// the tree no longer has, and that no other command asks for. It removes nothing, because
// the source may be short only for now, and the export may then be the only copy.
//
// It returns the files of the leftovers that the user has removed already.
func (e *exporter) refuseLeftovers(root views.Dir) (gone []string, err error) {
	dropped, err := e.droppedFiles(root)
	if errors.Is(err, fs.ErrNotExist) { // another export has just removed a superseded log
		dropped, err = e.droppedFiles(root)
	}
	if err != nil {
		return nil, err
	}
	leftovers := 0
	for _, unit := range slices.Sorted(maps.Keys(dropped)) {
		files := slices.Compact(slices.Sorted(slices.Values(dropped[unit])))
		if slices.ContainsFunc(files, e.mayExist) {
			e.Log.Error("left over", "path", e.pathOf(unit))
			leftovers++
		}
		gone = append(gone, files...)
	}
	if leftovers > 0 {
		return nil, fmt.Errorf("%s holds what an earlier run of this command wrote, but its sources or its selection no longer have (%d in all, named above). Nothing was changed\n"+
			"If a source has lost data, restore it. Otherwise remove or move away what is left over and run the command again, or export into a new folder", e.To, leftovers)
	}
	return gone, nil
}

// forgetLeftovers forgets files that the user has removed. It also removes the folders that
// this has left empty, since an export with an empty folder is refused as a source.
func (e *exporter) forgetLeftovers(root views.Dir, gone []string) error {
	current := newFinder(root)
	for _, at := range gone {
		if err := e.forget(at); err != nil {
			return err
		}
		for dir := path.Dir(at); filepath.IsLocal(at) && dir != "." && !current.has(dir); dir = path.Dir(dir) {
			_ = unix.Rmdir(e.pathOf(dir)) // fails if it is absent or holds anything
		}
	}
	return nil
}

func (e *exporter) mayExist(at string) bool {
	_, err := os.Lstat(e.pathOf(at))
	return !errors.Is(err, fs.ErrNotExist)
}

// droppedFiles returns the logged files of each unit (see unitOf) that only this command
// has asked for, and that the tree no longer has.
func (e *exporter) droppedFiles(root views.Dir) (map[string][]string, error) {
	dir := e.pathOf(record.Folder)
	names, err := logNames(dir)
	if err != nil || !slices.ContainsFunc(names, func(name record.Name) bool { return name.Plan != e.name.Plan }) {
		return nil, err
	}
	survey, err := surveyOf(dir, names)
	if err != nil {
		return nil, err
	}
	dropped, current, lastUnit := make(map[string][]string), newFinder(root), ""
	err = survey.EachWritten(func(name record.Name, askers []source.Digest) bool {
		return name.Plan != e.name.Plan && slices.Contains(askers, e.Command)
	}, func(line record.Line) {
		unit, inTree := unitOf(line)
		if unit != lastUnit && !current.has(inTree) {
			dropped[unit] = nil
		}
		lastUnit = unit
	})
	if err != nil || len(dropped) == 0 {
		return nil, err
	}
	err = survey.EachWritten(func(_ record.Name, askers []source.Digest) bool {
		return slices.ContainsFunc(askers, func(asker source.Digest) bool { return asker != e.Command })
	}, func(line record.Line) {
		unit, _ := unitOf(line)
		delete(dropped, unit)
	})
	if err != nil {
		return nil, err
	}
	// A unit may also have files from commands that no longer ask for it.
	err = survey.EachWritten(func(record.Name, []source.Digest) bool { return true }, func(line record.Line) {
		unit, _ := unitOf(line)
		if files, found := dropped[unit]; found {
			dropped[unit] = append(files, line.Path)
		}
	})
	return dropped, err
}

// unitOf returns what a logged file is kept or left over with: the folder of its set, or
// else the file alone. Within a set that the tree still has, review deals with old files.
// inTree is the unit's path in the tree, which differs for a calculation in an .npz file.
func unitOf(line record.Line) (unit, inTree string) {
	if line.Set == 0 {
		return line.Path, line.Path
	}
	if calculation, isNPZ := strings.CutSuffix(line.Path, ".npz"); isNPZ && setID(calculation) == line.Set {
		return line.Path, calculation
	}
	for at := path.Dir(line.Path); at != "." && at != "/"; at = path.Dir(at) {
		if setID(at) == line.Set {
			return at, at
		}
	}
	return line.Path, line.Path
}

// A finder looks up many paths of a tree, and opens each of their directories once.
type finder map[string]foundDir

type foundDir struct {
	dir views.Dir // nil if the tree has no such directory
	err error
}

func newFinder(root views.Dir) finder { return finder{".": {dir: root}, "/": {}} }

func (f finder) open(at string) foundDir {
	found, ok := f[at]
	if ok {
		return found
	}
	found = f.open(path.Dir(at))
	if found.err == nil {
		found.dir, found.err = childOf[views.Dir](found.dir, path.Base(at))
	}
	f[at] = found
	return found
}

// has reports whether the tree has a path. Like lists, it is also true if the lookup fails,
// since the export reports that error when it gets there.
func (f finder) has(at string) bool {
	parent := f.open(path.Dir(at))
	return parent.err != nil || lists(parent.dir, path.Base(at))
}

// maxOpened is how many folders countUnselected opens before it stops counting, so that a
// small export into a very large one stays quick.
const maxOpened = 2000

// Unselected counts the calculations in an export's folder that it did not select.
type Unselected struct {
	Count int64
	// IsPartial says that the count was stopped, so there may be more.
	IsPartial bool
}

// countUnselected looks at the disk rather than the record, so it also finds the
// calculations of a legacy export. It skips folders that cannot be read.
func (e *exporter) countUnselected(root views.Dir) (u Unselected) {
	current, opened := newFinder(root), 0
	var visit func(at string)
	visit = func(at string) {
		found := current.open(at)
		if found.dir == nil {
			opened++
		}
		if opened > maxOpened {
			u.IsPartial = true
			return
		}
		entries, err := os.ReadDir(e.pathOf(at))
		if err != nil || found.err != nil {
			return
		}
		if found.dir == nil && strings.Count(at, "/") > 1 && slices.ContainsFunc(entries, isFileOfCalculation) {
			u.Count++
			return
		}
		first := firstCalculation(found.dir)
		for _, entry := range entries {
			name, isNPZ := strings.CutSuffix(entry.Name(), ".npz")
			switch {
			case entry.IsDir() && !isCalculationAt(found.dir, entry.Name(), first):
				visit(path.Join(at, entry.Name()))
			case !entry.IsDir() && isNPZ && !lists(found.dir, name):
				u.Count++
			}
		}
	}
	for _, tier := range calc.Tiers {
		visit(tier)
	}
	return u
}

// isFileOfCalculation reports whether a folder with this entry is a calculation rather than
// a dataset.
func isFileOfCalculation(entry fs.DirEntry) bool {
	return !entry.IsDir() && slices.Contains([]string{".npy", ".json", ".xyz", ".extxyz", ".molden"}, path.Ext(entry.Name()))
}

// firstCalculation returns the position from which the entries of dir are calculations, or
// -1 if it has none.
func firstCalculation(dir views.Dir) int {
	if dataset, ok := dir.(tree.Grouped); ok {
		if groups, err := dataset.Groups(); err == nil && len(groups) > 0 {
			return groups[0].From
		}
	}
	return -1
}

func isCalculationAt(dir views.Dir, name string, first int) bool {
	if first < 0 {
		return false
	}
	i, err := dir.Find(name)
	return err == nil && i >= first
}
