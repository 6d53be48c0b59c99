package fs

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree/readahead"
)

// The opcodes of linux/fuse.h that a conn looks at.
const (
	opLookup      = 1
	opForget      = 2
	opGetAttr     = 3
	opOpen        = 14
	opRead        = 15
	opRelease     = 18
	opInit        = 26
	opOpenDir     = 27
	opReadDir     = 28
	opReleaseDir  = 29
	opInterrupt   = 36
	opIoctl       = 39
	opBatchForget = 42
	opReadDirPlus = 44
)

const (
	// maxWrite is the least that the kernel accepts. It sets the size of the
	// buffer for requests, and a read-only mount gets no writes.
	maxWrite    = 4096
	requestSize = 8192
	// replySize holds the largest read, or any other reply with its header.
	replySize = maxRead + 4096
)

// A conn moves requests and replies over /dev/fuse. go-fuse decodes and
// encodes all but reads. Its own loop allocates a buffer for each size of read,
// and the collections that this causes add half to the time of a small matrix.
type conn struct {
	fd       int
	raw      *rawFS
	protocol *fuse.ProtocolServer

	pool       pool
	lastThread atomic.Uint32 // the thread that sent the last request
	lingering  atomic.Bool
	calls      calls
	// ended is closed once the connection has ended, and done once all workers have.
	ended, done        chan struct{}
	startOnce, endOnce sync.Once
	// closing guards closed, so that no notice is written to fd after it is closed.
	closing sync.RWMutex
	closed  bool
}

// replyBuffers are for the requests that never wait for a source.
var replyBuffers = parallel.Stack[[]byte]{Limit: 32, New: func() []byte { return make([]byte, replySize) }}

// A worker answers one request at a time.
type worker struct {
	*conn
	request [requestSize]byte
	call    call
	replier replier
	reply   reply
	buf     []byte // for the replies that are not reads
}

func (w *worker) inHeader() *fuse.InHeader { return (*fuse.InHeader)(unsafe.Pointer(&w.request)) }

// handshake answers the kernel's first request, and returns what both sides agreed on,
// and the kernel's version of the protocol.
func (c *conn) handshake() (capabilities uint64, minor uint32, err error) {
	w := &worker{conn: c}
	size, err := w.receive()
	if err != nil {
		return 0, 0, err
	}
	minor = (*fuse.InitIn)(unsafe.Pointer(&w.request)).Minor
	var reply struct {
		fuse.OutHeader
		fuse.InitOut
	}
	buf := bytesOf(&reply)
	n, _ := c.protocol.HandleRequest([][]byte{w.request[:size]}, [][]byte{buf})
	if w.inHeader().Opcode != opInit || n == 0 || reply.Status != 0 {
		return 0, 0, fmt.Errorf("the kernel's first request, of type %d, was refused", w.inHeader().Opcode)
	}
	reply.MaxWrite = maxWrite
	_, err = unix.Write(c.fd, buf[:n])
	return reply.Flags64(), minor, err
}

// serve returns once the connection has ended and all requests are answered.
// It does not wait long for abandoned ones, whose source may never answer.
func (c *conn) serve() {
	c.startOnce.Do(func() { go c.run() })
	<-c.ended
	select {
	case <-c.done:
	case <-time.After(patience):
	}
}

func (c *conn) run() {
	defer close(c.done)
	c.pool.run(func() { (&worker{conn: c}).work() })
	// If the connection was aborted, the kernel has not released its open files.
	for _, number := range c.raw.files.numbers() {
		c.raw.Release(nil, &fuse.ReleaseIn{Fh: number})
	}
	c.closing.Lock()
	defer c.closing.Unlock()
	c.closed = true
	_ = unix.Close(c.fd) // the connection has ended
}

func (c *conn) end() { c.endOnce.Do(func() { close(c.ended) }) }

// work answers requests until the connection ends, or the pool has enough other listeners.
func (w *worker) work() {
	for {
		size, err := w.receive()
		if err != nil {
			if !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.ECONNABORTED) {
				w.raw.opts.Log.Error("cannot read from /dev/fuse", "err", err)
			}
			w.end()
			return
		}
		w.pool.received(w.isAlone())
		w.answer(w.request[:size])
		if w.pool.hasEnough() {
			return
		}
		if w.inHeader().Opcode == opOpen && w.raw.openedLarge.Swap(false) {
			// The open has started to decode. That work gets this core, which is already awake.
			w.pool.endSolo()
			runtime.Gosched()
		}
		w.linger()
		w.pool.listensAgain()
	}
}

// isAlone reports whether the request is likely to be the only one until it is answered.
// That is so if it is from the same thread as the last, since a thread waits for each reply.
func (w *worker) isAlone() bool {
	switch in := w.inHeader(); in.Opcode {
	case opRelease, opReleaseDir, opForget, opBatchForget: // these name no thread
		return true
	default: // a thread of another PID namespace has the number 0
		return w.lastThread.Swap(in.Pid) == in.Pid && in.Pid != 0
	}
}

func (w *worker) receive() (int, error) {
	for {
		size, err := unix.Read(w.fd, w.request[:])
		if size == 0 { // fd is /dev/null, after [conn.disconnect]
			return 0, unix.ENODEV
		}
		// ENOENT is a request that was withdrawn.
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return size, err
		}
	}
}

func (w *worker) answer(request []byte) {
	in := w.inHeader()
	if in.Opcode == opInterrupt {
		w.interrupt(request)
		return
	}
	w.calls.begin(in, &w.call)
	defer w.calls.end(in.Unique, &w.call)
	read := (*fuse.ReadIn)(unsafe.Pointer(&w.request))
	switch in.Opcode {
	case opRead:
		defer w.reply.release()
		w.send(w.raw.read(read, &w.reply, w.call.abandoned), w.reply.parts)
	case opReadDir, opReadDirPlus:
		w.forward(request, w.replyBuffer(int(read.Size)))
	case opLookup, opGetAttr, opOpen, opOpenDir, opRelease:
		w.forward(request, w.replyBuffer(0))
	default:
		buf := replyBuffers.Get()
		defer replyBuffers.Put(buf)
		w.forward(request, buf)
	}
}

// replyBuffer returns room for the fixed part of any reply and a payload. It is
// no larger than that, since hundreds of requests may be waiting for a source.
func (w *worker) replyBuffer(payload int) []byte {
	const fixedPart = 512
	if len(w.buf) < fixedPart+payload {
		w.buf = make([]byte, fixedPart+payload)
	}
	return w.buf
}

// forward has go-fuse answer a request.
func (w *worker) forward(request, buf []byte) {
	n, status := w.protocol.HandleRequest([][]byte{request}, [][]byte{buf})
	if !status.Ok() {
		w.send(status, nil)
	} else if n > 0 {
		if _, err := unix.Write(w.fd, buf[:n]); errors.Is(err, unix.ENOENT) { // the request was abandoned
			w.raw.undo(w.inHeader().Opcode, buf[headerSize:n])
		}
	}
}

func (w *worker) send(status fuse.Status, parts [][]byte) {
	w.replier.fd = w.fd
	w.replier.write(w.inHeader().Unique, status, parts)
}

const headerSize = int(unsafe.Sizeof(fuse.OutHeader{}))

// A replier writes replies straight from their parts, and allocates nothing.
type replier struct {
	fd     int
	header fuse.OutHeader
	vector [2 + readahead.MaxParts]unix.Iovec
}

func (r *replier) write(unique uint64, status fuse.Status, parts [][]byte) {
	r.header = fuse.OutHeader{Length: uint32(headerSize), Status: -int32(status), Unique: unique}
	vector := append(r.vector[:0], unix.Iovec{Base: (*byte)(unsafe.Pointer(&r.header)), Len: uint64(headerSize)})
	for _, part := range parts {
		vector = append(vector, unix.Iovec{Base: unsafe.SliceData(part), Len: uint64(len(part))})
		r.header.Length += uint32(len(part))
	}
	_, _, _ = unix.Syscall(unix.SYS_WRITEV, uintptr(r.fd), uintptr(unsafe.Pointer(&vector[0])), uintptr(len(vector))) // fails if the caller is gone
}
