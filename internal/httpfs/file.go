package httpfs

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// bufferSize is how much is read at a time. Each response in progress holds a
// buffer, and these count against the cache's budget.
//
// A mount avoids this copy by borrowing the readahead buffers. But a loan counts against the
// source's limit on concurrent reads, and an HTTP client that stops reading would hold it
// forever.
const bufferSize = 512 << 10

func (h *Handler) sendFile(w *response, r *http.Request, file views.File) error {
	if made, ok := file.(tree.Made); ok {
		w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, made.Inputs().Exact(), file.Size()))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	t := &transfer{response: w, handler: h, file: file}
	defer t.close()
	// Send no Last-Modified. Newer content may have an earlier time, and If-Modified-Since would
	// then make a client keep the old content.
	http.ServeContent(t, r, "", time.Time{}, io.NewSectionReader(t, 0, file.Size()))
	return t.err
}

// A transfer is both the writer and the content that [http.ServeContent] is given. That lets
// it copy in larger pieces, and record the error that ServeContent would discard.
type transfer struct {
	*response
	handler *Handler
	file    views.File
	err     error

	// For a request with several ranges, ServeContent reads on another goroutine, which may
	// still run after the handler has returned.
	mu     sync.Mutex   // guards handle and closed
	handle views.Handle // nil until the first read, since an open starts to decode
	closed bool
}

// ReadFrom sends the body.
func (t *transfer) ReadFrom(body io.Reader) (sent int64, err error) {
	buffer, err := t.handler.cache.Scratch(int(min(t.file.Size()+1, bufferSize)))
	if err == nil {
		defer buffer.Release()
		sent, err = io.CopyBuffer(t.response, body, buffer.Bytes())
	}
	t.err = err
	return sent, err
}

// ReadAt fills all of dst, or returns 0 and an error. The range must lie within the file.
func (t *transfer) ReadAt(dst []byte, off int64) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := parallel.Safely(func() error { return t.fill(dst, off) }); err != nil {
		return 0, err
	}
	t.handler.reads.Add(1)
	t.handler.bytes.Add(int64(len(dst)))
	return len(dst), nil
}

func (t *transfer) fill(dst []byte, off int64) error {
	if t.closed {
		return fs.ErrClosed
	}
	if t.handle == nil {
		handle, err := t.file.Open()
		if err != nil {
			return err
		}
		t.handle = handle
		t.handler.openFiles.Add(1)
	}
	if n, err := t.handle.ReadAt(dst, off); n < len(dst) {
		// Wrapping also keeps io.EOF from being mistaken for the end of the body.
		return fmt.Errorf("reading from byte %d: %w", off, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return nil
}

func (t *transfer) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	if t.handle != nil {
		t.handler.openFiles.Add(-1)
		t.handle.Close()
	}
}
