package fs

import (
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// pushSince is the minor version of FUSE in Linux 6.12. From there on, every kernel clears
// the rest of a pushed page. An earlier one may show its own memory there to mmap.
const pushSince = 41

// A pusher puts a small file into the page cache while it is being opened, which saves
// its reader a request.
//
// A push waits for any read of the same pages, and cannot be killed meanwhile. So only
// the first open of a file pushes, and no other open of it is answered until that is
// done. Until then no read can exist.
type pusher struct {
	// notify is nil if the kernel is too old.
	notify func(code fuse.Status, parts ...[]byte)
	// turns order the opens of one file. Files share them by their node ids.
	turns [64]sync.Mutex
}

// push sends the content of f, if it is small, and this is its first open and will use
// the page cache. It fails only if the storage does, so that the reader does not wait for
// that failure a second time. Damaged data is left for the read to report.
func (r *rawFS) push(f *openFile, flags uint32, abandoned <-chan struct{}) error {
	if r.pusher.notify == nil || f.attr.Size == 0 || f.attr.Size > maxSmall {
		return nil
	}
	var content reply
	defer content.release()
	isRead := false
	if flags&syscall.O_DIRECT == 0 && !r.wasOpened(f.id) {
		err := parallel.Safely(func() error { return content.fill(f, 0, int(f.attr.Size), abandoned) })
		if source.IsTemporary(err) {
			return err
		}
		isRead = err == nil
	}
	turn := &r.pusher.turns[f.id%uint64(len(r.pusher.turns))]
	turn.Lock()
	defer turn.Unlock()
	if r.noteOpened(f.id) && isRead {
		notice := fuse.NotifyStoreOut{Nodeid: f.id, Size: uint32(f.attr.Size)}
		r.pusher.notify(fuse.NOTIFY_STORE_CACHE, append([][]byte{bytesOf(&notice)}, content.parts...)...)
		r.reads.Add(1)
		r.bytes.Add(int64(f.attr.Size))
	}
	return nil
}

// wasOpened reports whether a file has been opened before. A file of an earlier tree
// counts as opened, since its record is gone.
func (r *rawFS) wasOpened(id uint64) bool {
	opened := true
	r.slots.withFile(id, func(s *slot, position int) { opened = s.opened.has(position) })
	return opened
}

// noteOpened records an open, and reports whether it is known to be the file's first.
func (r *rawFS) noteOpened(id uint64) (isFirst bool) {
	r.slots.withFile(id, func(s *slot, position int) {
		isFirst = !s.opened.has(position)
		s.opened.add(position)
	})
	return isFirst
}
