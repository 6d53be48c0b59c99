package local

import (
	"cmp"
	"container/list"
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/source"
)

// A file is a [source.Object]. The pool may close its descriptor between reads, and the
// next read then reopens it by its path.
type file struct {
	backend *Backend
	path    string
	info    source.Info

	// Guarded by pool.mu.
	fd      int
	element *list.Element // in pool.open; nil without a descriptor
	readers int
}

// Open implements [source.Backend].
func (b *Backend) Open(ctx context.Context, name string) (source.Object, error) {
	f := &file{backend: b, path: b.Locate(name)}
	err := b.pool.use(ctx, f, func() (fd int, err error) {
		fd, f.info, err = b.openRegular(ctx, f.path)
		return fd, err
	}, func(int) error { return nil })
	if err != nil {
		return nil, b.explain(f.path, err)
	}
	return f, nil
}

func (f *file) Info() source.Info { return f.info }
func (f *file) CloseIdle()        { f.backend.pool.closeIfIdle(f) }

func (f *file) Read(ctx context.Context, ranges []source.Range) (total int, err error) {
	err = f.backend.pool.use(ctx, f, func() (int, error) { return f.reopen(ctx) }, func(fd int) (readErr error) {
		total, readErr = readRanges(fd, ranges)
		// np.save and h5py overwrite a file in place, so an open descriptor does not
		// protect its bytes. A stat after the read catches a write during it.
		now, err := statusOf(fd, "")
		switch {
		case errors.Is(err, unix.ESTALE), isAbsence(err): // the file was removed on the file server
			return source.ErrStale
		case err != nil:
			return err
		case isAbsence(readErr):
			return source.ErrStale
		}
		return cmp.Or(f.info.Version.Check(now.Version), readErr)
	})
	return total, err
}

func (f *file) reopen(ctx context.Context) (int, error) {
	fd, now, err := f.backend.openRegular(ctx, f.path)
	if err != nil {
		err = f.backend.explain(f.path, err)
		if isAbsence(err) {
			return 0, source.ErrStale
		}
		return 0, err
	}
	if err := f.info.Version.Check(now.Version); err != nil {
		closeDescriptor(fd)
		return 0, err
	}
	return fd, nil
}

func readRanges(fd int, ranges []source.Range) (total int, err error) {
	for _, r := range ranges {
		for done := 0; done < len(r.Data); {
			n, err := retry(func() (int, error) { return unix.Pread(fd, r.Data[done:], r.Offset+int64(done)) })
			if err != nil || n == 0 {
				return total, err
			}
			done, total = done+n, total+n
		}
	}
	return total, nil
}

// openRegular opens the file at path for reading, and refuses a folder, pipe or device.
func (b *Backend) openRegular(ctx context.Context, path string) (int, source.Info, error) {
	open := func(flags int) (int, error) {
		return retry(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|flags, 0) })
	}
	// Without O_NONBLOCK, a named pipe in a source would hang the open. But with it, a
	// lease or a Lustre group lock gives EAGAIN, so then try again and wait.
	fd, err := open(unix.O_NONBLOCK)
	if errors.Is(err, unix.EAGAIN) {
		fd, err = open(0)
	}
	if err != nil {
		return 0, source.Info{}, err
	}
	var s status
	err = unix.SetNonblock(fd, false)
	if err == nil {
		s, err = b.settledStatus(ctx, fd, "")
	}
	if err == nil && !s.regular {
		err = source.ErrNotRegular
	}
	if err != nil {
		closeDescriptor(fd)
	}
	return fd, s.Info, err
}

func closeDescriptor(fd int) {
	_ = unix.Close(fd) // nothing was written, so nothing can be lost
}
