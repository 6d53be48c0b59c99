package source

import (
	"container/list"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// maxDescriptors leaves half of the usual `ulimit -n 1024` to everything else.
const maxDescriptors = 512

// Counts are the operations that a Pool has sent to the source filesystem.
type Counts struct{ Opens, Reads, Stats, Lists int64 }

// A Pool opens source files, and closes the least recently used descriptors
// to stay under its cap. It is safe for concurrent use.
type Pool struct {
	// Latency is added to every counted operation, to model a network
	// filesystem in benchmarks. Set it before the first use.
	Latency time.Duration

	opens, reads, stats, lists atomic.Int64

	limit int
	mu    sync.Mutex // guards open, and the descriptors of all files
	open  list.List  // of *File that hold a descriptor, newest first
}

// NewPool returns a pool whose cap fits the process's descriptor limit.
func NewPool() *Pool {
	p := &Pool{limit: maxDescriptors}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		p.limit = int(min(maxDescriptors, limit.Cur/2))
	}
	return p
}

// Counts returns the operations so far.
func (p *Pool) Counts() Counts {
	return Counts{Opens: p.opens.Load(), Reads: p.reads.Load(), Stats: p.stats.Load(), Lists: p.lists.Load()}
}

func (p *Pool) count(operations *atomic.Int64) {
	operations.Add(1)
	time.Sleep(p.Latency)
}

// Stat describes path, following symbolic links.
func (p *Pool) Stat(path string) (Info, error) {
	p.count(&p.stats)
	var st unix.Stat_t
	if err := retry(func() error { return unix.Stat(path, &st) }); err != nil {
		return Info{}, pathError("stat", path, err)
	}
	return infoOf(&st), nil
}

// An Entry is a name in a source folder.
type Entry struct {
	Name  string
	IsDir bool
}

// List returns the entries of a folder, sorted by name. A symbolic link counts
// as what it points to.
func (p *Pool) List(dir string) ([]Entry, error) {
	p.count(&p.lists)
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{Name: entry.Name(), IsDir: entry.IsDir()}
		if entry.Type() == fs.ModeSymlink {
			target, err := p.Stat(filepath.Join(dir, entry.Name()))
			entries[i].IsDir = err == nil && target.IsDir
		}
	}
	return entries, nil
}

// Open opens the regular file at path.
func (p *Pool) Open(path string) (*File, error) {
	fd, id, err := p.openDescriptor(path)
	if err != nil {
		return nil, err
	}
	f := &File{pool: p, path: path, id: id}
	p.mu.Lock()
	f.fd, f.place = fd, p.open.PushFront(f)
	p.mu.Unlock()
	p.trim(p.limit)
	return f, nil
}

// ReadFile returns the content of a file of at most limit bytes.
func (p *Pool) ReadFile(path string, limit int64) ([]byte, Identity, error) {
	f, err := p.Open(path)
	if err != nil {
		return nil, Identity{}, err
	}
	defer f.Rest()
	data, err := f.ReadAll(limit)
	return data, f.id, err
}

// CloseIdle closes every descriptor that no read is using.
func (p *Pool) CloseIdle() { p.trim(0) }

func (p *Pool) trim(limit int) {
	var surplus []int
	p.mu.Lock()
	for place := p.open.Back(); place != nil && p.open.Len() > limit; {
		f := place.Value.(*File)
		place = place.Prev()
		if f.readers == 0 {
			surplus = append(surplus, f.detach())
		}
	}
	p.mu.Unlock()
	for _, fd := range surplus {
		closeDescriptor(fd)
	}
}

var errNotRegular = errors.New("not a regular file")

func (p *Pool) openDescriptor(path string) (fd int, id Identity, err error) {
	p.count(&p.opens)
	err = retry(func() (err error) {
		// Without O_NONBLOCK a FIFO in a source would hang the open.
		fd, err = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		return err
	})
	if err != nil {
		return 0, id, pathError("open", path, err)
	}
	var st unix.Stat_t
	if err = retry(func() error { return unix.Fstat(fd, &st) }); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errNotRegular
	}
	if err != nil {
		closeDescriptor(fd)
		return 0, id, pathError("open", path, err)
	}
	return fd, infoOf(&st).Identity, nil
}

func closeDescriptor(fd int) {
	_ = unix.Close(fd) // nothing was written, so nothing can be lost
}

// pathError lets a path through a regular file count as one that does not exist.
func pathError(op, path string, err error) error {
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// retry repeats a system call that a signal interrupted, as network
// filesystems allow.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
