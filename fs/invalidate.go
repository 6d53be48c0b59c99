package fs

import (
	"slices"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// The tree changes only at a swap. So the kernel may keep names, attributes and
// listings for as long as it likes, and is told at a swap to drop them.
const (
	untilSwap = 365 * 24 * time.Hour
	// absenceTimeout is how long the kernel may trust that a name is missing. That
	// cannot wait for a swap, because some kernels since 6.19 ignore the notice to
	// drop a missing name.
	absenceTimeout = time.Second
	// repliesLand is the time that the kernel gets to take in the replies that were
	// under way at a swap. It also covers the kernel's coarse clock.
	repliesLand = 100 * time.Millisecond
	// slowCall is the age from which a request may be waiting for a hung source.
	slowCall = 20 * time.Millisecond
	// maxSwapWait is how long a swap waits for the directories of such requests.
	maxSwapWait = 5 * time.Second
)

// A retired is a directory as it was before a swap.
type retired struct {
	binding           // its dir is nil if it has not been used since the swap before
	files   positions // of the files that the kernel was told about
}

// invalidate has the kernel drop what it knows of the tree before a swap.
//
// The names of directories stay, since a working directory must keep its path.
// If one is gone from the new tree, its next request gets ESTALE, at which the
// kernel looks the whole path up again.
func (c *conn) invalidate(old []retired) {
	began := time.Now()
	postponed := c.dropFiles(slices.Clone(old))
	time.Sleep(time.Until(began.Add(repliesLand)))
	c.dropAttributesAndListings(old)
	for len(postponed) > 0 && time.Since(began) < maxSwapWait {
		time.Sleep(slowCall)
		postponed = c.dropFiles(postponed)
	}
	if len(postponed) == 0 {
		return
	}
	c.raw.opts.Log.Warn("a directory may show old sizes and times until its source answers", "path", postponed[0].slot.path())
	go func() {
		for len(postponed) > 0 {
			time.Sleep(patience)
			postponed = c.dropFiles(postponed)
		}
	}()
}

// dropFiles drops the names of files, and returns the directories that have to wait.
//
// To drop a name the kernel needs the lock of its directory, which a lookup or a
// listing there holds until it is answered. A thread that waits for that lock
// cannot be killed, and would keep a killed server's mount from ever failing. So
// it must not queue behind a request that is stuck.
func (c *conn) dropFiles(dirs []retired) (postponed []retired) {
	return slices.DeleteFunc(dirs, func(r retired) bool {
		for position := range r.files.all() {
			entry, _ := r.dir.Entry(position)
			if c.calls.isSlowOn(r.slot.id()) {
				return false
			}
			notice := fuse.NotifyInvalEntryOut{Parent: r.slot.id(), NameLen: uint32(len(entry.Name))}
			c.notify(fuse.NOTIFY_INVAL_ENTRY, bytesOf(&notice), []byte(entry.Name+"\x00"))
		}
		return true
	})
}

// dropAttributesAndListings leaves the kernel a listing that is in progress, so
// that it finishes in the old tree. Later listings of that directory bypass it.
func (c *conn) dropAttributesAndListings(dirs []retired) {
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
