package source

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// A File is one version of a source file: a read gives that version's bytes or
// [ErrStale]. It needs no closing, since its pool takes the descriptor back
// and reopens it on demand.
type File struct {
	pool *Pool
	path string
	id   Identity

	// Guarded by pool.mu.
	fd      int
	place   *list.Element // in pool.open; nil without a descriptor
	readers int
}

// Name returns the file's path.
func (f *File) Name() string { return f.path }

// Size returns the file's length in bytes.
func (f *File) Size() int64 { return f.id.Size }

// ModTime returns the time of the last write.
func (f *File) ModTime() time.Time { return f.id.ModTime() }

// Identity returns the version that f reads.
func (f *File) Identity() Identity { return f.id }

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(dst []byte, off int64) (int, error) {
	n := int(min(int64(len(dst)), max(f.id.Size-off, 0)))
	if err := f.ReadStrided(dst[:n], off, n, 0); err != nil {
		return 0, err
	}
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

// ReadAll returns the content, unless it is longer than limit.
func (f *File) ReadAll(limit int64) ([]byte, error) {
	if f.id.Size > limit {
		return nil, fmt.Errorf("%s: has %d bytes, over the limit of %d", f.path, f.id.Size, limit)
	}
	data := make([]byte, f.id.Size)
	_, err := f.ReadAt(data, 0)
	return data, err
}

// ReadStrided fills dst with runs of width bytes that start stride bytes
// apart, the first at off.
func (f *File) ReadStrided(dst []byte, off int64, width int, stride int64) error {
	fd, err := f.acquire()
	if err != nil {
		return err
	}
	defer f.release()
	for ; len(dst) > 0 && err == nil; dst, off = dst[width:], off+stride {
		f.pool.count(&f.pool.reads)
		err = readFull(fd, dst[:width], off)
	}
	// np.save and h5py overwrite in place, so an open descriptor is no
	// snapshot. Looking afterwards catches a write that the read overlapped.
	var st unix.Stat_t
	statErr := retry(func() error { return unix.Fstat(fd, &st) })
	if errors.Is(statErr, unix.ESTALE) || statErr == nil && !f.id.SameContent(infoOf(&st).Identity) {
		return Stale(f.path)
	}
	if err = errors.Join(err, statErr); err != nil {
		return pathError("read", f.path, err)
	}
	return nil
}

func readFull(fd int, dst []byte, off int64) error {
	for len(dst) > 0 {
		n, err := unix.Pread(fd, dst, off)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		default:
			dst, off = dst[n:], off+int64(n)
		}
	}
	return nil
}

// Rest gives the descriptor back early, for a file that is unlikely to be read again.
func (f *File) Rest() {
	f.pool.mu.Lock()
	if f.place == nil || f.readers > 0 {
		f.pool.mu.Unlock()
		return
	}
	fd := f.detach()
	f.pool.mu.Unlock()
	closeDescriptor(fd)
}

// acquire returns a descriptor that stays open until release.
func (f *File) acquire() (int, error) {
	p := f.pool
	p.mu.Lock()
	f.readers++
	if f.place != nil {
		p.open.MoveToFront(f.place)
		defer p.mu.Unlock()
		return f.fd, nil
	}
	p.mu.Unlock()

	fd, err := f.reopen()
	if err != nil {
		f.release()
		return 0, err
	}
	p.mu.Lock()
	if f.place == nil {
		f.fd, f.place = fd, p.open.PushFront(f)
	} else { // another reader was quicker
		defer closeDescriptor(fd)
		fd = f.fd
	}
	p.mu.Unlock()
	p.trim(p.limit)
	return fd, nil
}

func (f *File) reopen() (int, error) {
	fd, id, err := f.pool.openDescriptor(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, Stale(f.path)
	}
	if err == nil && !f.id.SameContent(id) {
		closeDescriptor(fd)
		return 0, Stale(f.path)
	}
	return fd, err
}

func (f *File) release() {
	f.pool.mu.Lock()
	defer f.pool.mu.Unlock()
	f.readers--
}

// detach takes f out of the pool and returns its descriptor. It needs pool.mu.
func (f *File) detach() int {
	f.pool.open.Remove(f.place)
	f.place = nil
	return f.fd
}
