package fs

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree/readahead"
)

// The opcodes of linux/fuse.h that a conn looks at.
const (
	opRead      = 15
	opInit      = 26
	opInterrupt = 36
)

const (
	// maxWrite is the least that the kernel accepts. It sets the size of the
	// buffer for requests, and a read-only mount gets no writes.
	maxWrite    = 4096
	requestSize = 8192
	// replySize holds the largest read, or any other reply with its header.
	replySize = maxRead + 4096
	// maxWorkers bounds the requests in progress; others wait in the kernel.
	maxWorkers = 256
)

// A conn moves requests and replies over /dev/fuse. go-fuse decodes and
// encodes all but reads. Its own loop allocates a buffer for each size of read,
// and the collections that this causes add half to the time of a small matrix.
type conn struct {
	fd       int
	raw      *rawFS
	protocol *fuse.ProtocolServer

	workers       sync.WaitGroup
	running, idle atomic.Int32
}

var replyBuffers = parallel.Stack[[]byte]{Limit: 32, New: func() []byte { return make([]byte, replySize) }}

// A worker answers one request at a time.
type worker struct {
	*conn
	request [requestSize]byte
	header  fuse.OutHeader
	vector  [1 + readahead.MaxParts]unix.Iovec
	reply   reply
}

func (w *worker) inHeader() *fuse.InHeader { return (*fuse.InHeader)(unsafe.Pointer(&w.request)) }

// handshake answers the kernel's first request, and returns what both sides agreed on.
func (c *conn) handshake() (capabilities uint64, err error) {
	w := &worker{conn: c}
	size, err := w.receive()
	if err != nil {
		return 0, err
	}
	var reply struct {
		fuse.OutHeader
		fuse.InitOut
	}
	buf := unsafe.Slice((*byte)(unsafe.Pointer(&reply)), unsafe.Sizeof(reply))
	n, _ := c.protocol.HandleRequest([][]byte{w.request[:size]}, [][]byte{buf})
	if w.inHeader().Opcode != opInit || n == 0 || reply.Status != 0 {
		return 0, fmt.Errorf("the kernel's first request, of type %d, was refused", w.inHeader().Opcode)
	}
	reply.MaxWrite = maxWrite
	_, err = unix.Write(c.fd, buf[:n])
	return reply.Flags64(), err
}

// serve returns once the filesystem is unmounted and all requests are answered.
func (c *conn) serve() {
	// The first reads should not have to wait for pages.
	for _, buf := range [][]byte{replyBuffers.Get(), replyBuffers.Get(), replyBuffers.Get()} {
		clear(buf)
		replyBuffers.Put(buf)
	}
	c.addWorker()
	c.workers.Wait()
	_ = unix.Close(c.fd) // the connection has ended
}

func (c *conn) addWorker() {
	if c.running.Add(1) > maxWorkers {
		c.running.Add(-1)
		return
	}
	c.idle.Add(1)
	c.workers.Go((&worker{conn: c}).work)
}

// work makes sure that someone is listening while it answers, since any request
// may wait for the source.
func (w *worker) work() {
	defer w.running.Add(-1)
	for {
		size, err := w.receive()
		if err != nil {
			if !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.ECONNABORTED) {
				w.raw.opts.Log.Error("cannot read from /dev/fuse", "err", err)
			}
			return
		}
		if w.idle.Add(-1) == 0 {
			w.addWorker()
		}
		w.answer(w.request[:size])
		if int(w.idle.Load()) >= parallel.Cores+2 {
			return
		}
		w.idle.Add(1)
	}
}

func (w *worker) receive() (int, error) {
	for {
		// ENOENT is a request that was withdrawn.
		size, err := unix.Read(w.fd, w.request[:])
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return size, err
		}
	}
}

func (w *worker) answer(request []byte) {
	buf := replyBuffers.Get()
	defer replyBuffers.Put(buf)
	if w.inHeader().Opcode == opRead {
		in := (*fuse.ReadIn)(unsafe.Pointer(&w.request))
		if int(in.Size) > len(buf) { // before Linux 4.20 the limit is 32 pages, of any size
			buf = make([]byte, in.Size)
		}
		defer w.reply.release()
		w.send(w.raw.read(in, buf[:in.Size], &w.reply), w.reply.parts)
		return
	}
	n, status := w.protocol.HandleRequest([][]byte{request}, [][]byte{buf})
	switch {
	case !status.Ok():
		w.send(status, nil)
	case n > 0 && w.inHeader().Opcode != opInterrupt: // a reply would have the interrupt sent again
		_, _ = unix.Write(w.fd, buf[:n]) // fails if the caller is gone
	}
}

// send writes a reply straight from its parts.
func (w *worker) send(status fuse.Status, parts [][]byte) {
	const headerSize = int(unsafe.Sizeof(w.header))
	w.header = fuse.OutHeader{Length: uint32(headerSize), Status: -int32(status), Unique: w.inHeader().Unique}
	vector := append(w.vector[:0], unix.Iovec{Base: (*byte)(unsafe.Pointer(&w.header)), Len: uint64(headerSize)})
	for _, part := range parts {
		vector = append(vector, unix.Iovec{Base: unsafe.SliceData(part), Len: uint64(len(part))})
		w.header.Length += uint32(len(part))
	}
	_, _, _ = unix.Syscall(unix.SYS_WRITEV, uintptr(w.fd), uintptr(unsafe.Pointer(&vector[0])), uintptr(len(vector))) // fails if the caller is gone
}
