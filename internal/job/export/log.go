package export

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/source"
)

// syncInterval is the time between syncs. After a power failure, the next run has to check
// the files written in this time again.
const syncInterval = 30 * time.Second

// A logWriter adds one run to a log of the record. It is safe for concurrent use.
type logWriter struct {
	file *os.File
	// folders has one folder of each filesystem that the export writes to.
	folders []string

	mu            sync.Mutex // guards all below
	files, synced int64      // of this run
	lastChange    int64      // the latest ctime of those files
	syncedAt      time.Time
}

// startLog opens a log and appends the start of a run, followed by the lines in first.
// This marks the export as unfinished, so it must be called before any file changes.
// command is 0 if it is not known.
func startLog(dir string, name record.Name, command source.Digest, first []record.Line) (*logWriter, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name.String()), os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return nil, err
	}
	// The newline ends a line that a killed run has left torn.
	text := record.Line{Kind: record.Start, Time: time.Now().UnixNano()}.Append([]byte("\n" + record.Header))
	if command != 0 {
		text = record.Line{Kind: record.Asked, Command: command}.Append(text)
	}
	for _, line := range first {
		text = line.Append(text)
	}
	_, err = file.Write(text)
	if err := cmp.Or(err, file.Sync(), atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logWriter{file: file, folders: []string{dir}, files: int64(len(first)), syncedAt: time.Now()}, nil
}

// emptyLogSize returns the size of a finished log that lists no files.
func emptyLogSize() int64 {
	text := []byte("\n" + record.Header)
	for _, kind := range []record.Kind{record.Start, record.Asked, record.Synced, record.Done} {
		text = record.Line{Kind: kind}.Append(text)
	}
	return int64(len(text))
}

func logLineSize(path string) int64 {
	return int64(len(record.Line{Kind: record.Wrote, Path: path}.Append(nil)))
}

// alsoWritesTo adds the filesystems of dirs to those that sync flushes. It must be called
// before any file is written.
func (w *logWriter) alsoWritesTo(dirs []string) error {
	devices := make(map[uint64]bool)
	for i, dir := range append(slices.Clip(w.folders), dirs...) {
		var stat unix.Stat_t
		if err := unix.Stat(dir, &stat); err != nil {
			return &fs.PathError{Op: "stat", Path: dir, Err: err}
		}
		if !devices[stat.Dev] && i > 0 {
			w.folders = append(w.folders, dir)
		}
		devices[stat.Dev] = true
	}
	return nil
}

// add appends a line to the log. It is not buffered, so the line survives if the process
// is killed.
func (w *logWriter) add(line record.Line) error {
	text := line.Append(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	if line.Kind == record.Wrote {
		w.files++
	}
	_, err := w.file.Write(text)
	return err
}

// placed must be called once a logged file has its final name and time. It syncs the
// export if that is due.
func (w *logWriter) placed(onDisk fs.FileInfo) error {
	w.mu.Lock()
	w.lastChange = max(w.lastChange, changeTime(onDisk))
	isDue := time.Since(w.syncedAt) > syncInterval
	if isDue {
		w.syncedAt = time.Now()
	}
	w.mu.Unlock()
	if isDue {
		return w.sync()
	}
	return nil
}

// sync flushes the logged files to disk, and then logs that it has. One syncfs for each
// filesystem is far cheaper than an fsync for each file.
func (w *logWriter) sync() error {
	w.mu.Lock()
	line, isNeeded := record.Line{Kind: record.Synced, Time: w.lastChange, Count: w.files}, w.files > w.synced
	w.synced = w.files
	w.mu.Unlock()
	if !isNeeded {
		return nil
	}
	for _, dir := range w.folders {
		if err := syncFilesystem(dir); err != nil {
			return err
		}
	}
	return w.add(line)
}

func syncFilesystem(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Syncfs(int(file.Fd())); err != nil {
		return &fs.PathError{Op: "sync", Path: dir, Err: err}
	}
	return nil
}

// end syncs the files and closes the log. If isWhole is set, it first logs that the part
// is done.
func (w *logWriter) end(isWhole bool) error {
	err := cmp.Or(w.sync(), w.file.Sync())
	if err == nil && isWhole {
		err = cmp.Or(w.add(record.Line{Kind: record.Done}), w.file.Sync())
	}
	return errors.Join(err, w.file.Close())
}

// removeSuperseded removes the logs that later ones have made obsolete, so that the record
// does not grow with each change of the sources. In a job array, it does nothing until
// every part has a log.
func removeSuperseded(dir string, own record.Name) error {
	names, err := logNames(dir)
	ownParts := slices.DeleteFunc(slices.Clone(names), func(n record.Name) bool { return n.Plan != own.Plan || n.Parts != own.Parts })
	if err != nil || len(ownParts) == len(names) || len(ownParts) < own.Parts {
		return err
	}
	survey, err := surveyOf(dir, names)
	if err != nil {
		return ignoreAbsence(err) // another part is doing the same
	}
	for _, name := range survey.Superseded() {
		if err := ignoreAbsence(os.Remove(filepath.Join(dir, name.String()))); err != nil {
			return err
		}
	}
	return nil
}

func surveyOf(dir string, names []record.Name) (*record.Survey, error) {
	return record.NewSurvey(names, func(name record.Name) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name.String())) })
}
