package fs

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/views"
)

const (
	// maxRead is the largest request that Linux sends by default.
	maxRead = 1 << 20
	// maxBackground bounds the page cache's readahead requests in flight. At the
	// bound the kernel holds back all further ones, so the readers of a hung
	// source must not be able to reach it.
	maxBackground = maxWorkers / 2
)

// Options adjust a [Server].
type Options struct {
	// Log takes a line for each request that fails, other than for a missing
	// name. The message is the cause, and the group "request" names the path.
	Log *slog.Logger
	// PageCache sends large files through the page cache too.
	PageCache bool
	// DirectIO has large files bypass the page cache before Linux 6.6 too, where they
	// then cannot be mapped into memory. PageCache overrides it.
	DirectIO bool
	// Control, if set, answers [Ask].
	Control func(request uint8) []byte
}

// A Server answers the kernel's requests for one mount.
type Server struct {
	raw  *rawFS
	conn *conn

	swapping sync.Mutex
}

// rawFS holds the FUSE methods, which are not part of this package's API.
type rawFS struct {
	readOnly
	opts     Options
	owner    fuse.Owner
	directIO bool // fixed by the handshake

	slots   *slotTable
	files   handles[*openFile]
	dirs    handles[*openDir]
	pusher  pusher
	walkers walkers
	found   foundFiles
	// openedLarge tells the worker that the last open may have started to decode, so
	// that it should yield its core. After a small file, that would only wake a thread.
	openedLarge atomic.Bool

	reads, bytes, failures atomic.Int64
}

// New takes over fd, a mounted descriptor of /dev/fuse, and completes the
// kernel's handshake. Requests queue up until [Server.Serve] is called.
func New(fd int, root views.Dir, opts Options) (*Server, error) {
	raw := newRawFS(root, opts)
	unix.CloseOnExec(fd)
	c := &conn{fd: fd, raw: raw, calls: calls{active: make(map[uint64]*call)}, ended: make(chan struct{}), done: make(chan struct{})}
	c.protocol = fuse.NewProtocolServer(raw, &fuse.MountOptions{
		MaxWrite:                 maxRead,
		MaxBackground:            maxBackground,
		ExtraCapabilities:        fuse.CAP_DIRECT_IO_ALLOW_MMAP | fuse.CAP_READDIRPLUS_AUTO,
		DisabledCapabilities:     fuse.CAP_PASSTHROUGH,
		ExplicitDataCacheControl: true, // the bytes behind a node id never change
		Logger:                   slog.NewLogLogger(raw.opts.Log.Handler(), slog.LevelDebug),
		PanicHandler: func(cause any) fuse.Status {
			return raw.errno(fmt.Errorf("internal error: %v\n%s", cause, debug.Stack()), nil, "")
		},
	})
	capabilities, minor, err := c.handshake()
	if err != nil {
		return nil, fmt.Errorf("starting FUSE: %w", errors.Join(err, unix.Close(fd)))
	}
	raw.directIO = !opts.PageCache && (opts.DirectIO || capabilities&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0)
	if minor >= pushSince {
		raw.pusher.notify = c.notify
	}
	return &Server{raw: raw, conn: c}, nil
}

func newRawFS(root views.Dir, opts Options) *rawFS {
	if opts.Log == nil {
		opts.Log = slog.Default()
	}
	return &rawFS{
		readOnly: readOnly{fuse.NewDefaultRawFileSystem()},
		opts:     opts,
		owner:    fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
		slots:    newSlotTable(root),
	}
}

// Serve answers requests until the filesystem is unmounted and out of use, or
// until [Server.Close] is called.
func (s *Server) Serve() { s.conn.serve() }

// Close stops the server, closes its descriptor and its open files, and makes
// Serve return. Requests in progress fail, and so do later ones until the caller
// unmounts the filesystem. Close waits up to a second for calls into the tree,
// and the open files are closed once the last of those has returned.
func (s *Server) Close() error {
	if err := s.conn.disconnect(); err != nil {
		return fmt.Errorf("stopping FUSE: %w", err)
	}
	s.conn.serve()
	return nil
}

// Swap replaces the tree at once, and then has the kernel drop what it has kept
// of the old one. The kernel remembers for a short while that a name was missing,
// so Swap returns the time from which all new names are sure to be found.
func (s *Server) Swap(root views.Dir) (visibleAt time.Time) {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	old := s.raw.slots.swap(root)
	visibleAt = time.Now().Add(absenceTimeout + replyDelay)
	s.raw.found.clear()
	s.conn.invalidate(old)
	return visibleAt
}

// Stats are a server's figures since it started.
type Stats struct {
	DirectIO    bool  // large files bypass the page cache
	Reads       int64 // requests answered with data
	Bytes       int64
	Failures    int64 // requests that failed and were logged
	OpenFiles   int
	Directories int // those that the kernel remembers
}

// Stats returns the current figures.
func (s *Server) Stats() Stats {
	r := s.raw
	return Stats{
		DirectIO: r.directIO, Reads: r.reads.Load(), Bytes: r.bytes.Load(), Failures: r.failures.Load(),
		OpenFiles: r.files.len(), Directories: r.slots.len(),
	}
}
