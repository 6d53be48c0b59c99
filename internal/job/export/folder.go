package export

import (
	"errors"
	"path"

	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/progress"
	"github.com/shardfs/shardfs/internal/job/sumlist"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// exportTree writes the plan into the folder To.
func (e *exporter) exportTree(p *plan.Plan, bar *progress.Bar) (err error) {
	existed, err := e.makeDir("")
	if err != nil {
		return err
	}
	if existed && e.sums == nil {
		if lists, err := sumlist.Find(e.To); err != nil {
			return err
		} else if lists != nil && sumlist.IsExport(e.To) {
			e.sums = newChecksums()
		}
	}
	if !e.DryRun && e.part.Count == 1 {
		release, unswept := e.sweepAfterKill()
		if release != nil {
			defer func() { err = errors.Join(err, release()) }()
		}
		if unswept != nil {
			return unswept
		}
	}
	if err := e.exportItems(p, bar); err != nil || e.sums == nil {
		return err
	}
	return e.saveChecksums()
}

func (e *exporter) exportItems(p *plan.Plan, bar *progress.Bar) error {
	for _, dir := range p.Dirs {
		if err := e.makeCleanDir(dir.Path, e.part.Count > 1); err != nil {
			return err
		}
	}
	err := p.Each(p.Workers, func(item plan.Item, err error) error {
		defer bar.Add(1)
		if err != nil {
			return e.skipDamaged(item.Path, sourceError{err})
		}
		if calc, ok := item.Node.(calculation); ok {
			return e.skipDamaged(item.Path, e.exportCalculation(item.Path, calc))
		}
		return e.exportNode(item.Path, item.Node, "")
	})
	for i := 0; i < len(p.Dirs) && err == nil; i++ {
		err = e.setTime(p.Dirs[i].Path, p.Dirs[i].Node.ModTime())
	}
	return err
}

// makeCleanDir makes a folder, or sweeps the one that is there.
func (e *exporter) makeCleanDir(at string, shared bool) error {
	existed, err := e.makeDir(at)
	if existed && err == nil {
		_, err = sweep(e.pathOf(at), shared)
	}
	return err
}

func (e *exporter) exportCalculation(at string, calc calculation) error {
	origin := e.originOf(calc)
	if e.Format == NPZ {
		return e.exportNPZ(at+".npz", origin, calc)
	}
	existed, err := e.makeDir(at)
	if existed && err == nil {
		err = e.reviewEarlier(at, origin, calc)
	}
	if err != nil {
		return err
	}
	return e.fill(at, calc, origin)
}

// exportNode writes a file, or a directory with all below it. The origin is that
// of the calculation that it is part of, if any.
func (e *exporter) exportNode(at string, node views.Node, origin string) (err error) {
	if file, ok := node.(views.File); ok {
		return e.skipDamaged(at, e.place(at, fileProduct(file, origin)))
	}
	if origin != "" { // reviewEarlier has swept it
		_, err = e.makeDir(at)
	} else {
		err = e.makeCleanDir(at, false)
	}
	if err != nil {
		return err
	}
	return e.fill(at, node.(views.Dir), origin)
}

// fill writes all that is in dir into its folder.
func (e *exporter) fill(at string, dir views.Dir, origin string) error {
	entries, err := tree.Entries(dir)
	if err != nil {
		return e.skipDamaged(at, sourceError{err})
	}
	for i, entry := range entries {
		child, err := dir.Child(i)
		if err != nil {
			err = e.skipDamaged(path.Join(at, entry.Name), sourceError{err})
		} else {
			err = e.exportNode(path.Join(at, entry.Name), child, origin)
		}
		if err != nil {
			return err
		}
	}
	return e.setTime(at, dir.ModTime())
}
