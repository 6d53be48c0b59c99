package fs

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// The tree changes only at a swap. So the kernel may keep names, attributes and
// listings for as long as it likes, and is told at a swap to drop them.
const (
	untilSwap = 365 * 24 * time.Hour
	// absenceTimeout is how long the kernel may trust that a name is missing. That
	// cannot wait for a swap, because some kernels since 6.19 ignore the notice to
	// drop a missing name.
	absenceTimeout = time.Second
	// replyDelay is how long a swap waits for replies from the old tree to reach the
	// kernel. A reply that came after a notice would bring back what that had dropped.
	// It also covers the kernel's coarse clock.
	replyDelay = 100 * time.Millisecond
	// slowCall is the age from which a request may be waiting for a hung source.
	slowCall = 20 * time.Millisecond
	// maxSwapWait is how long a swap goes on waiting while no name can be dropped.
	maxSwapWait = 5 * time.Second
)

// A retiredDir is a directory as it was before a swap.
type retiredDir struct {
	binding           // its dir is nil if it has not been used since the swap before
	files   positions // of the files that the kernel was told about
}

// invalidate has the kernel drop what it knows of the tree before a swap.
//
// The names of directories stay, since a working directory must keep its path.
// If one is gone from the new tree, its next request gets ESTALE, at which the
// kernel looks the whole path up again.
//
// The names of files are dropped in the background, because that can wait for a
// hung source: in the old tree, which knows the names, and in the kernel.
func (c *conn) invalidate(old []retiredDir) {
	var dropped atomic.Int64
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.dropAllFiles(old, &dropped)
	}()
	time.Sleep(replyDelay)
	c.dropAttributesAndListings(old)
	for {
		before := dropped.Load()
		select {
		case <-done:
			return
		case <-time.After(maxSwapWait):
		}
		if dropped.Load() == before {
			c.raw.opts.Log.Warn("some files may show old sizes and times until a stalled source answers")
			return
		}
	}
}

// dropAllFiles drops the names of the directories' files, and counts them in
// dropped. A directory that has to wait gets its own goroutine, and holds up no other.
func (c *conn) dropAllFiles(dirs []retiredDir, dropped *atomic.Int64) {
	var postponed sync.WaitGroup
	defer postponed.Wait()
	err := parallel.For(len(dirs), parallel.IO, func(i int) error {
		dir := dirs[i].binding
		if left := c.dropFiles(dir, slices.Collect(dirs[i].files.all()), dropped); len(left) > 0 {
			postponed.Go(func() {
				for pause := slowCall; len(left) > 0; pause = min(2*pause, patience) {
					time.Sleep(pause)
					left = c.dropFiles(dir, left, dropped)
				}
			})
		}
		return nil
	})
	if err != nil { // a panic in the old tree
		c.raw.opts.Log.Error("some files may show old sizes and times", "err", err)
	}
}

// dropFiles drops the names at some positions, and returns those that have to wait.
//
// To drop a name the kernel needs the lock of its directory, which a lookup or a
// listing there holds until it is answered. A thread that waits for that lock
// cannot be killed, and would keep a killed server's mount from ever failing. So
// it must not queue behind a request that is stuck.
func (c *conn) dropFiles(in binding, files []int, dropped *atomic.Int64) (left []int) {
	for i, position := range files {
		entry, _ := in.dir.Entry(position)
		if c.calls.isSlowOn(in.slot.id()) {
			return files[i:]
		}
		notice := fuse.NotifyInvalEntryOut{Parent: in.slot.id(), NameLen: uint32(len(entry.Name))}
		c.notify(fuse.NOTIFY_INVAL_ENTRY, bytesOf(&notice), []byte(entry.Name+"\x00"))
		dropped.Add(1)
	}
	return nil
}

// dropAttributesAndListings drops what the kernel has of the directories themselves.
// It spares a listing that some program is reading, which must finish in the old
// tree. Later listings of that directory then bypass the kernel's copy.
func (c *conn) dropAttributesAndListings(dirs []retiredDir) {
	inProgress := make(map[*slot]bool)
	for _, d := range c.raw.dirs.all() {
		inProgress[d.slot] = inProgress[d.slot] || d.cached.Load()
	}
	for _, r := range dirs {
		notice := fuse.NotifyInvalInodeOut{Ino: r.slot.id()}
		if inProgress[r.slot] {
			notice.Off = -1 // the attributes alone
		}
		c.notify(fuse.NOTIFY_INVAL_INODE, bytesOf(&notice))
		if !inProgress[r.slot] {
			c.raw.slots.listingDropped(r.slot)
		}
	}
}

// notify sends the kernel a notice, which fails if it has forgotten the subject already.
func (c *conn) notify(code fuse.Status, parts ...[]byte) {
	c.closing.RLock()
	defer c.closing.RUnlock()
	if !c.closed {
		(&replier{fd: c.fd}).write(0, code, parts)
	}
}

// bytesOf returns the memory of one of the protocol's structures.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
