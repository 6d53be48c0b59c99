package fs

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/mount"
	"github.com/shardfs/shardfs/views"
)

// mounted returns a server of root that does not serve yet, and its mountpoint.
func mounted(t *testing.T, root views.Dir) (*Server, string) {
	point := t.TempDir()
	fd, m, err := mount.Attach(point, mount.Options{Source: "test"})
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Detach(); err != nil {
			t.Error(err)
		}
	})
	server, err := New(fd, root, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return server, point
}

// A hungFile tells when it is read and closed. Its reads wait for resume.
type hungFile struct {
	views.File
	reading, resume, closed chan struct{}
}

func (f hungFile) Open() (views.Handle, error) { return f, nil }
func (f hungFile) Close() error                { close(f.closed); return nil }

func (f hungFile) ReadAt(dst []byte, _ int64) (int, error) {
	select {
	case f.reading <- struct{}{}:
	case <-f.resume:
	}
	<-f.resume
	return len(dst), nil
}

func TestCloseStopsAServerThatIsInUse(t *testing.T) {
	file := hungFile{text(strings.Repeat("x", 2*maxSmall)), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	server, point := mounted(t, folder("f", file))
	served, read := make(chan struct{}), make(chan error)
	go func() {
		defer close(served)
		server.Serve()
	}()
	fd, err := unix.Open(point+"/f", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd) //nolint:errcheck // it was only read
	go func() {
		_, err := unix.Read(fd, make([]byte, 100))
		read <- err
	}()
	<-file.reading

	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	<-served
	if err := <-read; err == nil {
		t.Error("the read in progress succeeds")
	}
	if _, err := os.Stat(point + "/other"); !errors.Is(err, unix.ENOTCONN) {
		t.Errorf("a later request gives %v", err)
	}
	close(file.resume)
	<-file.closed
	if err := server.Close(); err != nil {
		t.Errorf("a second Close gives %v", err)
	}
}

func TestCloseNeedsNoServe(t *testing.T) {
	server, point := mounted(t, folder())
	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(point + "/f"); !errors.Is(err, unix.ENOTCONN) {
		t.Errorf("a request gives %v", err)
	}
	server.Serve() // returns at once
}
