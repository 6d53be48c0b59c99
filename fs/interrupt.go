package fs

import (
	"encoding/binary"
	"sync"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
)

const (
	// patience is how long a request must have waited before a signal ends it. A
	// program that handles SIGTERM can so finish the read that it is in.
	patience = time.Second
	// signalPoll is the time between two looks at the signals of a caller.
	signalPoll = 100 * time.Millisecond
)

// A call is a request in progress.
type call struct {
	opcode uint32
	node   uint64
	thread uint32 // of the caller
	began  time.Time
	// abandoned is closed once the request has been answered with EINTR. The work
	// itself goes on, since other readers may be waiting for the same data.
	abandoned chan struct{}
}

// calls are the requests in progress, by their unique numbers.
type calls struct {
	mu     sync.Mutex
	active map[uint64]*call
}

func (cs *calls) begin(in *fuse.InHeader, c *call) {
	c.opcode, c.node, c.thread, c.began = in.Opcode, in.NodeId, in.Pid, time.Now()
	if c.abandoned == nil {
		c.abandoned = make(chan struct{})
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.active[in.Unique] = c
}

// end removes a request, and readies c for its worker's next one.
func (cs *calls) end(unique uint64, c *call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.active[unique] == nil {
		c.abandoned = nil
	}
	delete(cs.active, unique)
}

// find returns a copy of a request in progress, or else the zero call.
func (cs *calls) find(unique uint64) call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.active[unique]; c != nil {
		return *c
	}
	return call{}
}

// isSlowOn reports whether a lookup or a listing in a directory has taken long.
func (cs *calls) isSlowOn(dir uint64) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.active {
		if c.node == dir && c.opcode != opIoctl && time.Since(c.began) > slowCall {
			return true
		}
	}
	return false
}

// interrupt handles the kernel's notice that the caller of a request got a signal.
func (w *worker) interrupt(request []byte) {
	unique := (*fuse.InterruptIn)(unsafe.Pointer(&w.request)).Unique
	switch target := w.calls.find(unique); target.opcode {
	case 0: // it has just ended or not yet begun; in that case EAGAIN makes the kernel interrupt again
		w.send(fuse.EAGAIN, nil)
	case opIoctl: // a control request can be resumed, and so ends at once
		w.forward(request, w.replyBuffer(0))
	default:
		go w.watchCaller(unique, target)
	}
}

// watchCaller abandons an interrupted request once its caller is meant to end.
//
// The kernel sends an interrupt for any signal, even Ctrl-Z or one from a timer,
// and many programs take EINTR from a file for a failure. But a process cannot be
// killed while its request is unanswered. The kernel sends only one interrupt for
// a request, so a SIGKILL that follows a harmless signal shows only in /proc.
func (c *conn) watchCaller(unique uint64, target call) {
	time.Sleep(patience - time.Since(target.began))
	for ; c.calls.find(unique).opcode != 0; time.Sleep(signalPoll) {
		if isMeantToEnd(target.thread) {
			c.abandon(unique)
			return
		}
	}
}

// abandon answers a request with EINTR, if it is still in progress. The kernel
// will refuse its worker's own answer.
func (c *conn) abandon(unique uint64) {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock() // the descriptor stays open while any call is active
	if target := c.calls.active[unique]; target != nil {
		delete(c.calls.active, unique)
		(&replier{fd: c.fd}).write(unique, fuse.EINTR, nil)
		close(target.abandoned)
	}
}

// undo takes back the lookups and handles in a reply that the kernel has
// refused. It will never forget or release what it has not seen.
func (r *rawFS) undo(opcode uint32, reply []byte) {
	const entrySize, direntSize = int(unsafe.Sizeof(fuse.EntryOut{})), 24
	if len(reply) == 0 { // it was an error
		return
	}
	switch first := unsafe.Pointer(&reply[0]); opcode {
	case opLookup:
		r.Forget((*fuse.EntryOut)(first).NodeId, 1)
	case opOpen:
		r.Release(nil, &fuse.ReleaseIn{Fh: (*fuse.OpenOut)(first).Fh})
	case opOpenDir:
		r.ReleaseDir(&fuse.ReleaseIn{Fh: (*fuse.OpenOut)(first).Fh})
	case opReadDirPlus: // each record is a struct fuse_direntplus, padded to 8 bytes
		for len(reply) > 0 {
			r.Forget((*fuse.EntryOut)(unsafe.Pointer(&reply[0])).NodeId, 1)
			nameLength := int(binary.NativeEndian.Uint32(reply[entrySize+16:]))
			reply = reply[(entrySize+direntSize+nameLength+7)&^7:]
		}
	}
}
