package daemon

import (
	"cmp"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/shardfs/shardfs/fs"
	"github.com/shardfs/shardfs/internal/daemon/socket"
	"github.com/shardfs/shardfs/internal/httpfs"
	"github.com/shardfs/shardfs/views"
)

// An httpServer is the [server] of `serve`.
type httpServer struct {
	handler  *httpfs.Handler
	listener *socket.Listener
}

func (s httpServer) Swap(root views.Dir) time.Time {
	s.handler.Swap(root)
	return time.Now()
}

func (s httpServer) Stats() fs.Stats {
	stats := s.handler.Stats()
	return fs.Stats{Reads: stats.Reads, Bytes: stats.Bytes, Failures: stats.Failures, OpenFiles: int(stats.OpenFiles)}
}

// attachSocket makes the socket, and returns the function that answers on it.
func (d *daemon) attachSocket(root views.Dir) (runFunc, error) {
	listener, err := socket.Listen(d.Socket)
	if err != nil {
		return nil, err
	}
	s := httpServer{httpfs.New(root, d.Cache, d.log.Logger), listener}
	d.server = s
	return func(stops <-chan os.Signal) error { return d.runSocket(s, stops) }, nil
}

// runSocket serves HTTP until the server should exit. It does not wait for responses in
// progress, which are cut off when the process ends.
func (d *daemon) runSocket(s httpServer, stops <-chan os.Signal) error {
	unused, err := d.mode.ready(d.log)
	if err != nil {
		return cmp.Or(s.listener.Close(), err)
	}
	d.log.Info("serving", "socket", d.Socket, "pid", os.Getpid(), "version", d.Version)
	// There are no timeouts: only the owner can connect, and may pause for as long as they like.
	server := &http.Server{Handler: s.handler, ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelWarn)}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	select {
	case err := <-failed: // Serve has closed the listener
		return err
	case <-unused:
	case <-stops:
	}
	return s.listener.Close()
}
