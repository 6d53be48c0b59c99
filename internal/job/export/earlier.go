package export

import (
	"archive/zip"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// This file deals with what earlier exports put into a calculation's folder and
// this one does not write. A stamp of another origin shows only that the shard's
// files are not the same ones: the calculation may have been run again, or the
// store may just have been copied. Content alone can tell which.

// A calculation is the directory of one.
type calculation interface {
	tree.Bound
	Calc() omol.Calc
	// Unfiltered returns the directory with the files that --only leaves out.
	Unfiltered() views.Dir
}

// originOf adds the size of the shard's files to the calculation's origin. A
// chunk that is still to be copied may read as zeros, and since a copy can keep
// times, only the size shows that it has come.
func (e *exporter) originOf(calc calculation) string {
	if e.DryRun {
		return ""
	}
	shard := calc.Calc().Shard
	measure, _ := e.shardSizes.LoadOrStore(shard, sync.OnceValues(shard.PackedSize))
	size, err := measure.(func() (int64, error))()
	if err != nil {
		// The files that matter may well be readable. An origin that never comes
		// again makes the next export compare them.
		return rand.Text()
	}
	return fmt.Sprintf("%s\x00%d", calc.Origin(), size)
}

// An earlierFile was exported from another origin than its calculation has now.
type earlierFile struct {
	name  string // its path in the calculation
	stamp stamp
}

// findEarlier lists the earlier files below a calculation's folder that wanted
// accepts. It also clears the temporary files there.
func (e *exporter) findEarlier(at, origin string, wanted func(name string) bool) (files []earlierFile, err error) {
	err = fs.WalkDir(os.DirFS(e.pathOf(at)), ".", func(name string, entry fs.DirEntry, err error) error {
		onDisk := filepath.Join(e.pathOf(at), name)
		switch {
		case err != nil || !entry.Type().IsRegular():
		case atomicfile.IsTemp(entry.Name()):
			_, err = atomicfile.RemoveIfAbandoned(onDisk)
		case wanted(name):
			if s, ok := readStamp(onDisk); ok && s.Path == digest(path.Join(at, name)) && s.Origin != digest(origin) {
				files = append(files, earlierFile{name, s})
			}
		}
		return err
	})
	return files, err
}

// reviewEarlier keeps a calculation's folder from holding a mix of versions. It
// runs before this export writes there, while the witnesses are still the old ones.
func (e *exporter) reviewEarlier(at, origin string, calc calculation) error {
	files, err := e.findEarlier(at, origin, func(name string) bool {
		p, err := positionOf(calc, name)
		return err != nil || !p.occupied
	})
	if err != nil || files == nil {
		return err
	}
	whole := calc.Unfiltered()
	evidence := sync.OnceValue(func() verdict { return e.askWitnesses(at, whole) })
	verdicts := make([]verdict, len(files))
	for i, file := range files {
		if verdicts[i] = e.compare(whole, file.name, e.comparerOf(path.Join(at, file.name))); verdicts[i] == unknown {
			verdicts[i] = evidence()
		}
	}
	// Witnesses come last, so that a kill cannot leave the others without them.
	for _, witnessesNow := range []bool{false, true} {
		for i, file := range files {
			if slices.Contains(witnesses, file.name) != witnessesNow {
				continue
			}
			if err := e.skipDamaged(at, e.settle(at, origin, whole, file, verdicts[i])); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle acts on the verdict on an earlier file of the calculation at a path.
func (e *exporter) settle(at, origin string, whole views.Dir, file earlierFile, v verdict) error {
	at = path.Join(at, file.name)
	onDisk, err := os.Lstat(e.pathOf(at))
	if err != nil {
		return ignoreAbsence(err)
	}
	// Other sources may be another store that merely has the same names.
	ours := file.stamp.Sources == digest(e.Sources) && !file.stamp.edited(onDisk)
	switch {
	case v == vouchedFor:
		// Without a recipe, an export that can make the file will still compare it.
		if !file.stamp.edited(onDisk) {
			renewed := e.stamp(at, product{origin: origin}, onDisk)
			renewed.Recipe = 0
			renewed.write(e.pathOf(at))
		}
	case v == lacking, v == obsolete && ours:
		return e.remove(at)
	case v == same, v == different && ours:
		node, err := tree.Resolve(whole, file.name)
		if err != nil {
			return sourceError{err}
		}
		p := fileProduct(node.(views.File), origin)
		if v == same {
			return e.finish(e.pathOf(at), at, p)
		}
		e.Log.Warn("replacing a file that was exported from another version of its calculation", "path", e.pathOf(at))
		return e.place(at, p)
	case v == different, v == obsolete:
		e.Log.Warn("kept a file that does not belong to this version of its calculation; it was edited, or is from another source", "path", e.pathOf(at))
	default:
		e.unchecked.Add(1)
		e.firstUnchecked.CompareAndSwap(nil, &at)
	}
	return nil
}

// reviewArchive looks at the earlier .npz of a calculation of which this export
// writes no file. It is removed if any member is out of date.
func (e *exporter) reviewArchive(at, origin string, calc calculation) error {
	s, ok := readStamp(e.pathOf(at))
	if e.DryRun || !ok || s.Path != digest(at) || s.Origin == digest(origin) {
		return nil
	}
	archive, err := zip.OpenReader(e.pathOf(at))
	if err != nil {
		e.Log.Warn("kept an earlier archive that cannot be read", "path", e.pathOf(at), "err", err)
		return nil
	}
	defer archive.Close() //nolint:errcheck // it was only read
	found := make(map[verdict]bool)
	for _, member := range archive.File {
		found[e.compare(calc.Unfiltered(), member.Name, func(file views.File) error {
			content, err := member.Open()
			if err != nil {
				return err
			}
			defer content.Close()
			return compareContent(content, fileProduct(file, ""))
		})] = true
	}
	v := unknown
	switch {
	case found[lacking]:
		v = lacking
	case found[different]:
		v = obsolete
	case found[same] && !found[unreadable]:
		v = vouchedFor
	}
	return e.settle(path.Dir(at), origin, nil, earlierFile{path.Base(at), s}, v)
}

func (e *exporter) remove(at string) error {
	e.Log.Warn("removing a file that was exported from another version of its calculation", "path", e.pathOf(at))
	e.sums.note(at, nil)
	return ignoreAbsence(os.Remove(e.pathOf(at)))
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
