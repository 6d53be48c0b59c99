// Package httpfs serves a tree over HTTP, for machines that have no FUSE.
//
// A file is served with ranges and an ETag. A folder's path ends in a slash, and
// gives a JSON list of its names. Only a name that the tree does not have is 404.
// Any other failure is a status from 500 up with the cause as its text, or a
// broken connection once the body has begun.
//
// The query "version" returns the version of a path. A request with the query
// "pin=VERSION/PATH" fails unless PATH still has that version.
package httpfs

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A Handler serves one tree at a time.
type Handler struct {
	tree  atomic.Pointer[servedTree]
	cache *cache.Cache
	log   *slog.Logger

	reads, bytes, failures, openFiles atomic.Int64
}

// New returns a Handler that borrows its buffers from c, and logs each failure.
func New(root views.Dir, c *cache.Cache, log *slog.Logger) *Handler {
	h := &Handler{cache: c, log: log}
	h.Swap(root)
	return h
}

// Swap replaces the tree. Responses in progress go on with the old one.
func (h *Handler) Swap(root views.Dir) {
	h.tree.Store(&servedTree{root, h.cache, cache.NewOwner()})
}

// Stats are a Handler's figures since it started.
type Stats struct{ Reads, Bytes, Failures, OpenFiles int64 }

// Stats returns the current figures.
func (h *Handler) Stats() Stats {
	return Stats{h.reads.Load(), h.bytes.Load(), h.failures.Load(), h.openFiles.Load()}
}

// ServeHTTP is the one place where an error becomes a status.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the tree is read-only", http.StatusMethodNotAllowed)
		return
	}
	out := &response{ResponseWriter: w, status: http.StatusOK}
	err := parallel.Safely(func() error { return h.answer(out, r) })
	switch {
	case err == nil:
		out.begin()
		return
	case out.clientGone:
		return
	}
	h.failures.Add(1)
	h.log.Error(err.Error(), slog.Group("request", "path", r.URL.Path))
	if out.begun {
		// Send the bytes that were read, and break the connection. The client can then request the
		// rest, and gets the cause as an error response.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	status := http.StatusInternalServerError
	if source.IsTemporary(err) {
		status = http.StatusServiceUnavailable
	}
	clear(w.Header())
	if errors.Is(err, source.ErrStale) {
		w.Header().Set("Shardfs-Error", "stale")
	}
	http.Error(w, err.Error(), status)
}

func (h *Handler) answer(w *response, r *http.Request) error {
	current, query := h.tree.Load(), r.URL.Query()
	if err := current.checkPins(query["pin"]); err != nil {
		return err
	}
	if query.Has("version") {
		return current.sendVersion(w, r.URL.Path)
	}
	node, err := tree.Resolve(current.root, r.URL.Path)
	dir, isDir := node.(views.Dir)
	wantsDir := strings.HasSuffix(r.URL.Path, "/")
	switch {
	case errors.Is(err, views.ErrNotFound), err == nil && wantsDir && !isDir:
		http.Error(w, views.ErrNotFound.Error(), http.StatusNotFound)
		return nil
	case err != nil:
		return err
	case !isDir:
		return h.sendFile(w, r, node.(views.File))
	case !wantsDir:
		folder := url.URL{Path: path.Clean(r.URL.Path) + "/", RawQuery: r.URL.RawQuery}
		http.Redirect(w, r, folder.RequestURI(), http.StatusTemporaryRedirect)
		return nil
	}
	return sendListing(w, r, dir)
}

// A response delays sending its status until the first byte of the body is ready, so that an
// earlier failure can still be sent as an error status with its cause.
type response struct {
	http.ResponseWriter
	status     int
	begun      bool
	clientGone bool
}

func (w *response) WriteHeader(status int) { w.status = status }

func (w *response) Write(p []byte) (int, error) {
	w.begin()
	n, err := w.ResponseWriter.Write(p)
	w.clientGone = err != nil
	return n, err
}

func (w *response) begin() {
	if !w.begun {
		w.begun = true
		w.ResponseWriter.WriteHeader(w.status)
	}
}
