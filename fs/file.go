package fs

import (
	"cmp"
	"fmt"
	"io"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/views"
)

// minDirectIO is the size from which a file bypasses the page cache, whose
// requests are held to 128 KiB and whose pages cost a second copy.
const minDirectIO = 256 << 10

type openFile struct {
	place
	id     uint64
	attr   fuse.Attr
	handle views.Handle
	lender lender // the handle, if it is one
}

// A lender is a handle that can give its bytes without copying them.
type lender interface {
	Lend(loan *readahead.Loan, buf []byte, off int64) error
}

func (r *rawFS) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Flags&syscall.O_ACCMODE != syscall.O_RDONLY {
		return fuse.EROFS
	}
	file, at, err := r.file(in.NodeId)
	if err != nil {
		return r.errno(err, at.parent, at.name)
	}
	f := &openFile{place: at, id: in.NodeId, attr: r.attr(file, at.inode())}
	if f.handle, err = file.Open(); err != nil {
		return r.errno(err, at.parent, at.name)
	}
	f.lender, _ = f.handle.(lender)
	out.Fh, out.OpenFlags = r.files.add(f), fuse.FOPEN_NOFLUSH|fuse.FOPEN_KEEP_CACHE
	if r.directIO && f.attr.Size >= minDirectIO {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
	return fuse.OK
}

func (r *rawFS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	f := r.files.remove(in.Fh)
	r.errno(f.handle.Close(), f.parent, f.name)
}

// read fills out, which the caller releases once it is sent. It ignores
// interrupts: any signal sends one, and other readers may await the same work.
func (r *rawFS) read(in *fuse.ReadIn, buf []byte, out *reply) fuse.Status {
	f := r.files.get(in.Fh)
	if in.Offset >= f.attr.Size || len(buf) == 0 {
		return fuse.OK
	}
	buf = buf[:min(uint64(len(buf)), f.attr.Size-in.Offset)]
	if err := parallel.Safely(func() error { return out.fill(f, buf, int64(in.Offset)) }); err != nil {
		out.release()
		return r.errno(err, f.parent, f.name)
	}
	r.reads.Add(1)
	r.bytes.Add(int64(len(buf)))
	return fuse.OK
}

// A reply is the bytes of one read.
type reply struct {
	loan   readahead.Loan
	copied [1][]byte
	parts  [][]byte // of loan or copied
}

// fill gets all of buf or fails: the kernel takes a short read for the end of
// the file, and fills the rest of a page with zeros.
func (p *reply) fill(f *openFile, buf []byte, off int64) error {
	if f.lender != nil {
		err := f.lender.Lend(&p.loan, buf, off)
		p.parts = p.loan.Parts()
		return err
	}
	if n, err := f.handle.ReadAt(buf, off); n < len(buf) {
		return fmt.Errorf("read %d of %d bytes: %w", n, len(buf), cmp.Or(err, io.ErrUnexpectedEOF))
	}
	p.copied[0], p.parts = buf, p.copied[:]
	return nil
}

func (p *reply) release() {
	p.loan.Return()
	*p = reply{}
}
