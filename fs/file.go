package fs

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/views"
)

// minDirectIO is the size from which a file bypasses the page cache, whose
// requests are held to 128 KiB and whose pages cost a second copy.
const minDirectIO = 256 << 10

func (r *rawFS) suitsDirectIO(size uint64) bool { return r.directIO && size >= minDirectIO }

type openFile struct {
	place
	id     uint64
	attr   fuse.Attr
	handle views.Handle
	lender lender      // the same handle, or nil if it cannot lend
	direct atomic.Bool // it bypasses the page cache, and has not been seen mapped

	// inUse is held for reading by each read. One that was abandoned may still be
	// running when the kernel releases the file.
	inUse  sync.RWMutex
	closed bool
}

// A lender is a handle that can give its bytes without copying them.
type lender interface {
	Lend(loan *readahead.Loan, off int64, size int, cancel <-chan struct{}) error
}

func (r *rawFS) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Flags&syscall.O_ACCMODE != syscall.O_RDONLY {
		return fuse.EROFS
	}
	file, at, err := r.file(in.NodeId)
	if err != nil {
		return r.errno(err, at.parent, at.name)
	}
	f := &openFile{place: at, id: in.NodeId, attr: r.attr(file, at)}
	f.handle, err = file.Open()
	if err != nil {
		return r.errno(err, at.parent, at.name)
	}
	f.lender, _ = f.handle.(lender)
	if err := r.push(f, in.Flags, cancel); err != nil {
		f.handle.Close()
		return r.errno(err, at.parent, at.name)
	}
	r.openedLarge.Store(f.attr.Size >= minDirectIO)
	out.Fh, out.OpenFlags = r.files.add(f), fuse.FOPEN_NOFLUSH
	if !r.takeFailure(f.id) {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
	if r.suitsDirectIO(f.attr.Size) && !r.wasMapped(f.id) {
		f.direct.Store(true)
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
	return fuse.OK
}

// noteMapped keeps later opens of a file from using direct I/O. At each mmap of a
// handle that does, the kernel drops all pages of the file, even those that other
// processes have mapped, and they would all be decoded again.
func (r *rawFS) noteMapped(id uint64) {
	r.slots.withFile(id, func(s *slot, position int) { s.mapped.add(position) })
}

func (r *rawFS) wasMapped(id uint64) (mapped bool) {
	r.slots.withFile(id, func(s *slot, position int) { mapped = s.mapped.has(position) })
	return mapped
}

// noteFailure makes the next open of a file drop its pages. A checksum may cover more than
// the read at which it fails, so the pages from earlier reads may be wrong. They would
// otherwise stay in the page cache, even once the source gives the right bytes again.
func (r *rawFS) noteFailure(id uint64) {
	r.slots.withFile(id, func(s *slot, position int) { s.failed.add(position) })
}

// takeFailure reports whether noteFailure was called for a file, and forgets that.
func (r *rawFS) takeFailure(id uint64) (failed bool) {
	r.slots.withFile(id, func(s *slot, position int) {
		failed = s.failed.has(position)
		s.failed.remove(position)
	})
	return failed
}

// Flush tells the kernel to send no more of these. Before Linux 5.16 it does not know
// FOPEN_NOFLUSH, and would otherwise wait for a reply at each close.
func (r *rawFS) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (r *rawFS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	f := r.files.remove(in.Fh)
	closeLocked := func() error {
		defer f.inUse.Unlock()
		f.closed = true
		return f.handle.Close()
	}
	if f.inUse.TryLock() {
		r.errno(closeLocked(), f.parent, f.name)
		return
	}
	go func() {
		f.inUse.Lock()
		r.errno(parallel.Safely(closeLocked), f.parent, f.name)
	}()
}

// read fills out, which the caller releases once it is sent.
func (r *rawFS) read(in *fuse.ReadIn, out *reply, abandoned <-chan struct{}) fuse.Status {
	f := r.files.get(in.Fh)
	if f == nil { // the read was abandoned, and its file released, before it came this far
		return fuse.EINTR
	}
	// The kernel sets READ_LOCKOWNER on direct reads only. Without it, a read of a
	// direct handle is for the page cache, which means that the file was mapped.
	if in.ReadFlags&fuse.READ_LOCKOWNER == 0 && f.direct.CompareAndSwap(true, false) {
		r.noteMapped(f.id)
	}
	if in.Offset >= f.attr.Size || in.Size == 0 {
		return fuse.OK
	}
	size := int(min(uint64(in.Size), f.attr.Size-in.Offset))
	if err := parallel.Safely(func() error { return out.fill(f, int64(in.Offset), size, abandoned) }); err != nil {
		out.release()
		r.noteFailure(f.id)
		return r.errno(err, f.parent, f.name)
	}
	r.reads.Add(1)
	r.bytes.Add(int64(size))
	return fuse.OK
}

// A reply is the bytes of one read.
type reply struct {
	loan   readahead.Loan
	pooled []byte // from replyBuffers, for a handle that is no lender
	copied [1][]byte
	parts  [][]byte // of loan or copied
}

// fill gets all size bytes or fails: the kernel takes a short read for the end
// of the file, and fills the rest of a page with zeros.
func (p *reply) fill(f *openFile, off int64, size int, abandoned <-chan struct{}) error {
	f.inUse.RLock()
	defer f.inUse.RUnlock()
	if f.closed {
		return readahead.ErrCancelled
	}
	if f.lender != nil {
		err := f.lender.Lend(&p.loan, off, size, abandoned)
		p.parts = p.loan.Parts()
		return err
	}
	p.pooled = replyBuffers.Get()
	buf := slices.Grow(p.pooled[:0], size)[:size] // before Linux 4.20 the limit is 32 pages, of any size
	if n, err := f.handle.ReadAt(buf, off); n < size {
		return fmt.Errorf("read %d of %d bytes: %w", n, size, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	p.copied[0], p.parts = buf, p.copied[:]
	return nil
}

func (p *reply) release() {
	p.loan.Return()
	if p.pooled != nil {
		replyBuffers.Put(p.pooled)
	}
	*p = reply{}
}
