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

// abandonedAfter is how old a temporary file must be before it is removed from a folder
// that the tasks of a job array share. Locks are not enough there, since one node may not
// see another's.
const abandonedAfter = time.Hour

// sweep removes the temporary files that a killed export left in dir, and reports whether
// it removed any. If shared is set, other exports may be writing there, so it removes only
// old ones.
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

// withSweep calls export, after removing any temporary files that a killed export left. It
// searches the whole destination, since that export may have had another selection. To
// avoid this walk in the usual case, each export keeps a temporary file at the top while
// it runs, and the walk happens only if an abandoned one is found.
func (e *exporter) withSweep(export func() error) error {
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
