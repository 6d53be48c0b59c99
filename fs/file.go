package fs

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/readahead"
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

// endOfFile is no reply, since go-fuse never calls Done on an empty result.
var endOfFile = fuse.ReadResultData(nil)

// Read ignores interrupts: any signal sends one, and other readers may be
// waiting for the same work.
func (r *rawFS) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (result fuse.ReadResult, status fuse.Status) {
	f := r.files.get(in.Fh)
	if in.Offset >= f.attr.Size || len(buf) == 0 {
		return endOfFile, fuse.OK
	}
	buf = buf[:min(uint64(len(buf)), f.attr.Size-in.Offset)]
	reply := replies.Get().(*reply)
	defer func() {
		if result == nil { // after an error or a panic
			reply.Done()
		}
	}()
	if err := reply.fill(f, buf, int64(in.Offset)); err != nil {
		return nil, r.errno(err, f.parent, f.name)
	}
	r.reads.Add(1)
	r.bytes.Add(int64(len(buf)))
	return reply, fuse.OK
}

// A reply is the bytes of one read. Because it has Slices, go-fuse writes the
// parts with writev and calls Done afterwards; any other result would be Done
// before it is written.
type reply struct {
	loan   readahead.Loan
	copied [1][]byte
	parts  [][]byte // of loan or copied
	size   int
}

var replies = sync.Pool{New: func() any { return new(reply) }}

// fill gets all of buf or fails: the kernel takes a short read for the end of
// the file, and fills the rest of a page with zeros.
func (p *reply) fill(f *openFile, buf []byte, off int64) (err error) {
	if f.lender != nil {
		if err = f.lender.Lend(&p.loan, buf, off); err != nil {
			return err
		}
		p.parts = p.loan.Parts()
	} else {
		var n int
		n, err = f.handle.ReadAt(buf, off)
		p.copied[0], p.parts = buf[:n], p.copied[:]
	}
	for _, part := range p.parts {
		p.size += len(part)
	}
	if p.size != len(buf) {
		return fmt.Errorf("read %d of %d bytes: %w", p.size, len(buf), cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return nil
}

func (p *reply) Size() int { return p.size }

func (p *reply) Slices() ([][]byte, fuse.Status) { return p.parts, fuse.OK }

func (p *reply) Bytes(buf []byte) ([]byte, fuse.Status) {
	return fuse.ReadResultVector(p.parts).Bytes(buf)
}

func (p *reply) Done() {
	p.loan.Return()
	*p = reply{}
	replies.Put(p)
}
