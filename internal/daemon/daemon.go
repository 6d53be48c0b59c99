// Package daemon runs the process that serves a mount or a socket. It handles start-up,
// logging, signals, refreshes, status requests and shutdown.
package daemon

import (
	"cmp"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shardfs/shardfs/fs"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/daemon/mount"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/views"
)

// A Config says what to serve, and where.
type Config struct {
	// Open builds the tree, at the start and for each refresh.
	Open  func(*slog.Logger) (views.Dir, []Source, error)
	Cache *cache.Cache
	// PageCache and DirectIO are passed on to [fs.Options].
	PageCache, DirectIO bool

	// Socket, if set, is where to serve over HTTP. Nothing is mounted then.
	Socket string

	Mountpoint string
	Mount      mount.Options
	FD         int // a FUSE descriptor that someone else has mounted at Mountpoint, or 0

	Terminal slog.Handler // writes to stderr
	LogFile  string       // empty for the default
	Metrics  string       // an address to listen on, or empty
	Version  string
}

// A Source describes one source of the tree, for status reports.
type Source struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Kind string `json:"kind"`
	// Stalled is set in a [Status] while the source does not answer.
	Stalled *Stall `json:"stalled,omitempty"`
	// Remote is set in a [Status] if the source has a Connection.
	Remote *remote.Traffic `json:"remote,omitempty"`

	Files      *source.Source     `json:"-"`
	Connection *remote.Connection `json:"-"`
}

// A server answers requests about a tree, over FUSE or HTTP.
type server interface {
	// Swap replaces the tree. It returns the time by which all readers see the new one.
	Swap(root views.Dir) (visibleAt time.Time)
	Stats() fs.Stats
}

// A runFunc serves requests, and returns when the server should exit.
type runFunc func(stops <-chan os.Signal) error

type daemon struct {
	Config
	mode    Mode
	started time.Time
	log     *serverLog
	server  server
	mounted *mount.Mount // nil if someone else made the mount, and must unmount it

	refreshing sync.Mutex
	refreshes  atomic.Int64
	sources    atomic.Pointer[[]Source]
}

// Serve opens the tree and serves it. It returns once the tree is unmounted, or a signal
// or the mode ends the server.
func Serve(config Config, mode Mode) (err error) {
	d := &daemon{Config: config, mode: mode, started: time.Now()}
	if d.log, err = openLog(config, mode); err != nil {
		return err
	}
	defer d.log.close()
	defer startProfiles(d.log.Logger)()

	root, err := d.openUnlessAbandoned()
	if err != nil {
		return err
	}
	listener, err := listen(d.Metrics)
	if err != nil {
		return err
	}
	// Catch signals from here on, since being killed by one would leave a dead mount.
	stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	attach := d.attachMount
	if d.Socket != "" {
		attach = d.attachSocket
	}
	run, err := attach(root)
	if err != nil {
		return err
	}
	tuneRuntime()
	d.serveMetrics(listener)
	go func() {
		for range hangups {
			_, _ = d.refresh() // it logs its failure
		}
	}()
	if d.mode.ignoresStopSignals {
		stops = nil
	}
	return run(stops)
}

// openUnlessAbandoned opens the tree, but returns early if the process that started the
// server exits while a slow source is still being opened.
func (d *daemon) openUnlessAbandoned() (views.Dir, error) {
	var root views.Dir
	opened := make(chan error, 1)
	go func() {
		var err error
		root, err = d.open()
		opened <- err
	}()
	select {
	case err := <-opened:
		return root, err
	case <-d.mode.abandoned:
		return nil, errAbandoned
	}
}

func (d *daemon) open() (root views.Dir, err error) {
	var sources []Source
	err = parallel.Safely(func() (err error) {
		root, sources, err = d.Open(d.log.Logger)
		return err
	})
	if err == nil {
		d.sources.Store(&sources)
	}
	return root, err
}

// attachMount makes the mount, and returns the function that serves it.
func (d *daemon) attachMount(root views.Dir) (_ runFunc, err error) {
	if d.FD == 0 {
		d.mounted = new(mount.Mount)
		if d.FD, *d.mounted, err = mount.Attach(d.Mountpoint, d.Mount); err != nil {
			return nil, err
		}
	}
	fuse, err := fs.New(d.FD, root, fs.Options{Log: d.log.Logger, PageCache: d.PageCache, DirectIO: d.DirectIO, Control: d.answer})
	if err != nil {
		return nil, cmp.Or(d.detach(), err)
	}
	d.server = fuse
	return func(stops <-chan os.Signal) error { return d.runMount(fuse, stops) }, nil
}

func (d *daemon) detach() error {
	if d.mounted == nil {
		return nil
	}
	return d.mounted.Detach()
}

func (d *daemon) runMount(fuse *fs.Server, stops <-chan os.Signal) error {
	unmounted := make(chan struct{})
	go func() {
		defer close(unmounted)
		fuse.Serve()
	}()
	unused, err := d.mode.ready(d.log)
	if err != nil {
		return cmp.Or(d.detach(), err)
	}
	d.log.Info("mounted", "mountpoint", d.Mountpoint, "pid", os.Getpid(), "version", d.Version)
	for draining := false; ; draining = true {
		select {
		case <-unmounted:
			d.log.Info("unmounted", "mountpoint", d.Mountpoint)
			return nil
		case <-unused:
			return d.detach()
		case <-stops:
			if draining || d.mounted == nil {
				return nil
			}
			if err := d.detach(); err != nil {
				return err
			}
			d.log.Info("stopping once no file is open; a second signal stops at once")
		}
	}
}
