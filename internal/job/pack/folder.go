package pack

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
)

// plainPiece is how many bytes one checksum covers in a file that is not compressed.
// Smaller pieces would make the list longer, by 12 bytes each. Larger ones would slow
// small reads, which must check whole pieces.
const plainPiece = 32 << 10

// A folder is a shard or tier that is being written under a temporary name. Its files may
// be written concurrently.
type folder struct {
	// path is empty if only the checksums are wanted, and nothing is written.
	path string
	// modTime, unless it is zero, is given to the folder when it is complete.
	modTime     time.Time
	descriptors chan struct{}
	written     atomic.Int64 // bytes

	mu        sync.Mutex // guards what follows
	checksums checksum.List
	dirs      map[string]bool // those made so far, by path within the folder
}

func newFolder(path string, descriptors chan struct{}) *folder {
	return &folder{path: path, descriptors: descriptors, checksums: make(checksum.List), dirs: map[string]bool{".": true}}
}

// takeDescriptor waits until another file may be opened.
func (f *folder) takeDescriptor() (release func()) {
	f.descriptors <- struct{}{}
	return func() { <-f.descriptors }
}

var errTaken = errors.New("another folder has taken the place")

// build fills a new folder, syncs it, and renames it to path, so that it appears whole or
// not at all. Its temporary path is prefix followed by a random suffix.
func build(path, prefix string, descriptors chan struct{}, fill func(*folder) error) (written int64, err error) {
	f := newFolder(prefix+rand.Text(), descriptors)
	if err := os.Mkdir(f.path, 0o777); err != nil {
		return 0, err
	}
	if err = fill(f); err == nil {
		err = f.publish(path)
	}
	if err != nil {
		_ = os.RemoveAll(f.path) // the first error is the one to report, and a rerun tries again
		return 0, err
	}
	return f.written.Load(), nil
}

func (f *folder) publish(path string) error {
	var dirs []string
	for dir := range f.dirs {
		dirs = append(dirs, filepath.Join(f.path, dir))
	}
	if err := os.Chtimes(f.path, time.Time{}, f.modTime); err != nil {
		return err
	}
	err := parallel.For(len(dirs), parallel.IO, func(i int) error {
		defer f.takeDescriptor()()
		return atomicfile.SyncDir(dirs[i])
	})
	if err != nil {
		return err
	}
	// Unlike os.Rename, the system call may replace an empty folder.
	if err := unix.Rename(f.path, path); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: %w", path, errTaken)
	} else if err != nil {
		return &fs.PathError{Op: "rename to", Path: path, Err: err}
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

// discard removes a folder that build did not finish. It renames the folder first, so that
// a pack which is still filling it fails, rather than publish the remains.
func discard(path string) error {
	doomed := path + "~"
	if err := os.Rename(path, doomed); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.RemoveAll(doomed)
}

// makeDir makes a subfolder and its parents. Unlike os.MkdirAll, it fails if the folder
// itself is gone, which discard relies on.
func (f *folder) makeDir(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := "."
	for element := range strings.SplitSeq(name, "/") {
		at = path.Join(at, element)
		if !f.dirs[at] {
			if err := os.Mkdir(filepath.Join(f.path, at), 0o777); err != nil {
				return err
			}
			f.dirs[at] = true
		}
	}
	return nil
}

func (f *folder) writeFile(name string, content []byte) error {
	return f.create(name, func(out zarrwrite.Output) error { return out(content, nil) })
}

// create writes and syncs a file, and notes its checksums.
func (f *folder) create(name string, write func(zarrwrite.Output) error) error {
	table := &checksum.Table{}
	err := f.withFile(name, func(file io.Writer) error {
		return write(func(data []byte, cuts []int) error {
			addPieces(table, data, cuts)
			_, err := file.Write(data)
			return err
		})
	})
	if err != nil {
		return err
	}
	f.written.Add(table.Size())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checksums[name] = table
	return nil
}

func (f *folder) withFile(name string, write func(io.Writer) error) error {
	if f.path == "" {
		return write(io.Discard)
	}
	if err := f.makeDir(path.Dir(name)); err != nil {
		return err
	}
	defer f.takeDescriptor()()
	file, err := os.Create(filepath.Join(f.path, name))
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func addPieces(table *checksum.Table, data []byte, cuts []int) {
	if cuts == nil {
		for piece := range slices.Chunk(data, plainPiece) {
			table.Add(piece)
		}
		return
	}
	start := 0
	for _, cut := range cuts {
		table.Add(data[start:cut])
		start = cut
	}
	table.Add(data[start:])
}

// makeDirs is like [os.MkdirAll], but syncs each new folder so that it survives a power
// failure.
func makeDirs(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil { // another part may be making it too
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}
