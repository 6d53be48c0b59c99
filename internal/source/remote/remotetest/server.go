// Package remotetest has servers on the loopback interface, or in memory, that stand
// in for the Hugging Face Hub, for S3 and for a web server.
package remotetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// ClearEnvironment removes the developer's settings for remote sources from the
// process. A test that then forgets to name its own server fails, rather than
// reaching a real one.
func ClearEnvironment() {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "HF_") || name == "HUGGING_FACE_HUB_TOKEN" || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			_ = os.Unsetenv(name) // it fails only for a malformed name
		}
	}
	for name, value := range map[string]string{
		"HF_ENDPOINT": "none", "HF_HOME": os.DevNull,
		"AWS_ENDPOINT_URL": "none", "AWS_EC2_METADATA_SERVICE_ENDPOINT": "none", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value) // it too fails only for a malformed name
	}
}

// Files are contents by slash-separated name.
type Files = map[string][]byte

// ReadFiles returns all files below a local folder.
func ReadFiles(t testing.TB, dir string) Files {
	t.Helper()
	files, root := make(Files), os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(root, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// A Hook may answer a request itself, or pass it on to next.
type Hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Zeros is the Hook that sends the right headers, and zeros in place of the body.
func Zeros(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(make([]byte, whole.Body.Len())) // the client may have hung up
}

// A Server holds some files, and records the requests for them.
type Server struct {
	// URL is the source that has the files at its root.
	URL string
	// Env are the variables that lead to the server, as NAME=VALUE.
	Env []string

	mu       sync.Mutex // guards all below
	versions []Files    // the current one last
	written  map[string]time.Time
	requests []*http.Request
	hook     Hook
	onWrite  func(name string, data []byte) error
}

// firstWritten is the time of the files that a server starts with.
var firstWritten = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newServer(files Files) *Server {
	return &Server{versions: []Files{files}, written: make(map[string]time.Time)}
}

// listen serves a handler on a port of its own, and returns its URL.
func (s *Server) listen(t testing.TB, handler http.Handler) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(r.Context()))
		hook := s.hook
		s.mu.Unlock()
		if hook != nil {
			hook(w, r, handler)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	if Dialer(t) != nil {
		_ = server.Listener.Close()
		server.Listener = listenInMemory()
	}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Setenv sets the variables of Env for the length of the test.
func (s *Server) Setenv(t testing.TB) {
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Intercept passes all further requests through a hook, or through none if it is nil.
func (s *Server) Intercept(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Write replaces a file, or removes it if data is nil. On the Hub that is a commit.
func (s *Server) Write(name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	files := make(Files)
	maps.Copy(files, s.versions[len(s.versions)-1])
	files[name] = data
	if data == nil {
		delete(files, name)
	}
	s.versions, s.written[name] = append(s.versions, files), time.Now()
	if s.onWrite != nil {
		return s.onWrite(name, data)
	}
	return nil
}

// Date sets the time that a web server gives a file. Last-Modified has whole
// seconds, so a test would otherwise have to wait for a write to show as later.
func (s *Server) Date(name string, written time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written[name] = written
}

// TakeRequests returns the requests since it was last called.
func (s *Server) TakeRequests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.requests
	s.requests = nil
	return taken
}

// Count returns how many of the requests have any of the texts in their path.
func Count(requests []*http.Request, texts ...string) (n int) {
	for _, r := range requests {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(r.URL.Path, text) }) {
			n++
		}
	}
	return n
}

// NewWeb returns a web server, which has ranges and ETags but no listings.
func NewWeb(t testing.TB, files Files) *Server {
	s := newServer(files)
	s.URL = s.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/data/")
		s.mu.Lock()
		data, found := s.versions[len(s.versions)-1][name]
		written, rewritten := s.written[name]
		s.mu.Unlock()
		if !rewritten {
			written = firstWritten
		}
		if !found {
			http.NotFound(w, r)
			return
		}
		sendFile(w, r, data, written)
	})) + "/data"
	return s
}

func sendFile(w http.ResponseWriter, r *http.Request, data []byte, written time.Time) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("ETag", `"`+hashOf(data)+`"`)
	http.ServeContent(w, r, "", written, bytes.NewReader(data))
}

func hashOf(data []byte) string { return fmt.Sprintf("%.20x", sha256.Sum256(data)) }
