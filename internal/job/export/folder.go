package export

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// exportTree writes the plan into the folder To.
func (e *exporter) exportTree(p *plan.Plan) error {
	e.folders.Add(1)
	if e.DryRun {
		e.folders.Add(1) // the record, with its one log
		e.files.Add(1)
		e.bytes.Add(emptyLogSize())
		return e.exportAll(p)
	}
	if err := os.MkdirAll(e.To, 0o755); err != nil {
		return err
	}
	gone, err := e.refuseLeftovers(p.Root)
	if err != nil {
		return err
	}
	dir := e.pathOf(record.Folder)
	adopted, err := e.prepareLists()
	if err != nil {
		return err
	}
	if e.known, err = readLedger(dir, e.name); err != nil {
		return err
	}
	if e.log, err = startLog(dir, e.name, e.Command, adopted); err != nil {
		return err
	}
	if e.part.Index == 0 {
		err = e.forgetLeftovers(p.Root, gone)
	}
	if err == nil {
		err = e.withSweep(func() error { return e.exportAll(p) })
	}
	isWhole := err == nil && e.isWhole()
	if err := cmp.Or(err, e.log.end(isWhole)); err != nil || !isWhole {
		return err
	}
	if e.part.Index == 0 {
		e.unselected = e.countUnselected(p.Root)
	}
	return removeSuperseded(dir, e.name)
}

func (e *exporter) exportAll(p *plan.Plan) error {
	sets, err := e.makeSharedDirs(p)
	if err != nil {
		return err
	}
	err = p.Each(p.Workers, func(item plan.Item, err error) error {
		defer e.bar.Add(1)
		if err != nil {
			return e.goOnAfter(item.Path, fileError{err})
		}
		return e.exportNode(item, sets[path.Dir(item.Path)])
	})
	for i := 0; i < len(p.Dirs) && err == nil; i++ {
		err = e.setTime(p.Dirs[i].Path, p.Dirs[i].Node.ModTime())
	}
	if err != nil || e.sums == nil {
		return err
	}
	return e.saveChecksums()
}

// makeSharedDirs makes the folders above the items, which all parts share, and returns the
// set of each by its path. Part 0 also reviews them, since leftover files in them are in
// no part's plan.
func (e *exporter) makeSharedDirs(p *plan.Plan) (map[string]set, error) {
	sets := make(map[string]set)
	var (
		onDisk   []string
		toReview []plan.Item
	)
	for _, dir := range p.Dirs {
		in, begins := e.setOf(dir, sets[path.Dir(dir.Path)])
		existed, err := e.makeDir(dir.Path, os.Stat) // users may link these to another disk
		if existed && err == nil {
			_, err = sweep(e.pathOf(dir.Path), e.part.Count > 1)
		}
		if err != nil {
			return nil, err
		}
		if dir.Path == "batches" {
			e.plannedBatches = dir.Node.(views.Dir)
		}
		if existed && begins && e.part.Index == 0 {
			toReview = append(toReview, dir)
		}
		sets[dir.Path], onDisk = in, append(onDisk, e.pathOf(dir.Path))
	}
	if e.DryRun {
		return sets, nil
	}
	err := e.log.alsoWritesTo(onDisk)
	for i := 0; i < len(toReview) && err == nil; i++ {
		at, dir := toReview[i].Path, toReview[i].Node.(views.Dir)
		err = e.review(sets[at], at, dir, tree.Unfiltered(dir))
	}
	return sets, err
}

// exportNode writes a file, or a directory with all below it.
func (e *exporter) exportNode(item plan.Item, outer set) error {
	if err := e.checkLoss(item.Node); err != nil {
		return e.goOnAfter(item.Path, fileError{err})
	}
	if file, ok := item.Node.(views.File); ok {
		return e.goOnAfter(item.Path, e.place(item.Path, fileOutput(file, outer)))
	}
	at, dir := item.Path, item.Node.(views.Dir)
	in, begins := e.setOf(item, outer)
	if item.IsCalculation && e.Format == NPZ {
		return e.goOnAfter(at, e.exportNPZ(at+".npz", dir, in))
	}
	existed, err := e.makeDir(at, os.Lstat)
	if existed && err == nil && !in.isCalculation { // for a calculation, review does the sweep
		_, err = sweep(e.pathOf(at), false)
	}
	if existed && err == nil && begins {
		err = e.review(in, at, dir, tree.Unfiltered(dir))
	}
	if err != nil {
		return e.goOnAfter(at, err)
	}
	return e.fill(at, dir, in)
}

// fill writes the entries of dir into the folder at the path at.
func (e *exporter) fill(at string, dir views.Dir, in set) error {
	entries, err := tree.Entries(dir)
	if err != nil {
		return e.goOnAfter(at, fileError{err})
	}
	_, isInCalculation := dir.(interface{ Calc() calc.Calc })
	for i, entry := range entries {
		item := plan.Item{Path: path.Join(at, entry.Name)}
		item.Node, err = dir.Child(i)
		if err != nil {
			err = e.goOnAfter(item.Path, fileError{err})
		} else {
			// A tier with very many datasets is not planned down to its calculations.
			_, isCalculation := item.Node.(interface{ Calc() calc.Calc })
			item.IsCalculation = isCalculation && !isInCalculation
			err = e.exportNode(item, in)
		}
		if err != nil {
			return err
		}
	}
	return e.setTime(at, dir.ModTime())
}

// makeDir makes a folder unless it exists. The caller passes os.Stat to accept a link to a
// folder, or os.Lstat to refuse one.
func (e *exporter) makeDir(at string, stat func(string) (fs.FileInfo, error)) (existed bool, err error) {
	e.folders.Add(1)
	if e.DryRun {
		return false, nil
	}
	if err := os.Mkdir(e.pathOf(at), 0o755); !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	info, err := stat(e.pathOf(at))
	if err == nil && !info.IsDir() {
		err = e.inTheWay(at)
	}
	return true, err
}

func (e *exporter) setTime(at string, modTime time.Time) error {
	if e.DryRun {
		return nil
	}
	err := os.Chtimes(e.pathOf(at), time.Time{}, modTime)
	if errors.Is(err, fs.ErrPermission) { // a shared folder that someone else made
		return nil
	}
	return err
}
