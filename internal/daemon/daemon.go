// Package daemon is the life of the process that serves a mount: its start, its
// log, signals, refreshes, status and end.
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
	Open      func(*slog.Logger) (views.Dir, []Source, error)
	Cache     *cache.Cache
	PageCache bool

	Mountpoint string
	Mount      mount.Options
	FD         int // a descriptor that is mounted there already, or 0

	Terminal slog.Handler // writes to stderr
	LogFile  string       // empty for the default
	Metrics  string       // an address to listen on, or empty
	Version  string
}

// A Source is one of the things that a tree was built from.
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

type daemon struct {
	Config
	mode    Mode
	started time.Time
	log     *serverLog
	server  *fs.Server
	mounted *mount.Mount // nil if it is for someone else to unmount

	refreshing sync.Mutex
	refreshes  atomic.Int64
	sources    atomic.Pointer[[]Source]
}

// Serve mounts and answers until it is unmounted, or the mode ends the server.
func Serve(config Config, mode Mode) (err error) {
	d := &daemon{Config: config, mode: mode, started: time.Now()}
	if d.log, err = openLog(config, mode); err != nil {
		return err
	}
	defer d.log.close()
	defer startProfiles(d.log.Logger)()

	root, err := d.open()
	if err != nil {
		return err
	}
	listener, err := listen(d.Metrics)
	if err != nil {
		return err
	}
	// From here on a signal must not kill the process, and leave a dead mount.
	stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	if err := d.attach(root); err != nil {
		return err
	}
	tuneRuntime()
	d.serveMetrics(listener)
	return d.run(stops, hangups)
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

func (d *daemon) attach(root views.Dir) (err error) {
	if d.FD == 0 {
		d.mounted = new(mount.Mount)
		if d.FD, *d.mounted, err = mount.Attach(d.Mountpoint, d.Mount); err != nil {
			return err
		}
	}
	d.server, err = fs.New(d.FD, root, fs.Options{Log: d.log.Logger, PageCache: d.PageCache, Control: d.answer})
	if err != nil {
		return cmp.Or(d.detach(), err)
	}
	return nil
}

func (d *daemon) detach() error {
	if d.mounted == nil {
		return nil
	}
	return d.mounted.Detach()
}

func (d *daemon) run(stops, hangups <-chan os.Signal) error {
	unmounted := make(chan struct{})
	go func() {
		defer close(unmounted)
		d.server.Serve()
	}()
	unused, err := d.mode.ready(d.log)
	if err != nil {
		return cmp.Or(d.detach(), err)
	}
	d.log.Info("mounted", "mountpoint", d.Mountpoint, "pid", os.Getpid(), "version", d.Version)
	go func() {
		for range hangups {
			_, _ = d.refresh() // it logs its failure
		}
	}()
	if d.mode.ignoresStopSignals {
		stops = nil
	}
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
