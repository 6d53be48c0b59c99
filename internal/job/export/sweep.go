package export

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/job/plan"
)

// abandonedAfter is how long a temporary file is spared in a folder that the
// tasks of a job array share, since one node may not see another's locks.
const abandonedAfter = time.Hour

// sweep clears the temporary files that a kill left in dir, and reports whether
// there were any. Where others are likely to be writing, it clears only old ones.
func sweep(dir string, shared bool) (swept bool, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return false, err
	}
	for _, entry := range entries {
		if !atomicfile.IsTemp(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err != nil || shared && time.Since(info.ModTime()) < abandonedAfter {
			continue
		}
		removed, err := atomicfile.RemoveIfAbandoned(filepath.Join(dir, entry.Name()))
		if err != nil {
			return swept, err
		}
		swept = swept || removed
	}
	return swept, nil
}

// sweepingAfterKill first clears the temporary files of a killed export from all of
// the destination, since that export may have had another selection. The mark that
// each export keeps there while it runs spares this walk when none was killed.
func (e *exporter) sweepingAfterKill(export func() error) error {
	if e.part.Count > 1 {
		return export()
	}
	release, err := atomicfile.Mark(e.To)
	if err != nil {
		return err
	}
	killed, err := sweep(e.To, false)
	if err == nil && killed {
		err = plan.WalkExport(e.To, func(at string, entry fs.DirEntry) (err error) {
			if atomicfile.IsTemp(entry.Name()) {
				_, err = atomicfile.RemoveIfAbandoned(e.pathOf(at))
			}
			return err
		})
	}
	if err == nil {
		err = export()
	}
	return errors.Join(err, release())
}
