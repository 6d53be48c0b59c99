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
)

// syncInterval is how much work a power failure can make a later run check again.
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

// startLog marks the export as unfinished, before it changes anything. The first
// lines of the run are written in the same call.
func startLog(dir string, name record.Name, first []record.Line) (*logWriter, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name.String()), os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return nil, err
	}
	// The newline ends a line that a killed run has left torn.
	text := record.Line{Kind: record.Start, Time: time.Now().UnixNano()}.Append([]byte("\n" + record.Header))
	for _, line := range first {
		text = line.Append(text)
	}
	_, err = file.Write(text)
	if err := cmp.Or(err, file.Sync(), atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logWriter{file: file, folders: []string{dir}, files: int64(len(first)), syncedAt: time.Now()}, nil
}

// emptyLogSize is the size of a log without its files.
func emptyLogSize() int64 {
	text := []byte("\n" + record.Header)
	for _, kind := range []record.Kind{record.Start, record.Synced, record.Done} {
		text = record.Line{Kind: kind}.Append(text)
	}
	return int64(len(text))
}

func logLineSize(path string) int64 {
	return int64(len(record.Line{Kind: record.Wrote, Path: path}.Append(nil)))
}

// alsoWritesTo must be called for each folder that may be on another filesystem,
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

// add logs a line. It is not buffered, so it outlasts a kill.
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

// placed must follow when a logged file has got its place and its time.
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

// sync puts the files that have been logged on disk, and then logs that. One call
// for a whole filesystem is far cheaper than one for each file.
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

// end logs what has reached the disk, and with isWhole that the part is done.
func (w *logWriter) end(isWhole bool) error {
	err := cmp.Or(w.sync(), w.file.Sync())
	if err == nil && isWhole {
		err = cmp.Or(w.add(record.Line{Kind: record.Done}), w.file.Sync())
	}
	return errors.Join(err, w.file.Close())
}

// removeSuperseded keeps the record from growing with each change of the sources.
// Of a job array, only the last part to finish reads the other logs.
func removeSuperseded(dir string, own record.Name) error {
	names, err := logNames(dir)
	ownParts := slices.DeleteFunc(slices.Clone(names), func(n record.Name) bool { return n.Plan != own.Plan || n.Parts != own.Parts })
	if err != nil || len(ownParts) == len(names) || len(ownParts) < own.Parts {
		return err
	}
	survey, err := record.NewSurvey(names, func(name record.Name) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name.String())) })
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
