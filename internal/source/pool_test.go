package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

func create(t *testing.T, p *Pool, content string) *File {
	t.Helper()
	t.Cleanup(p.CloseIdle)
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	f, err := p.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestDescriptorsStayUnderTheCap(t *testing.T) {
	p, files := &Pool{limit: 3}, make([]*File, 20)
	for i := range files {
		files[i] = create(t, p, fmt.Sprint(i))
	}
	err := parallel.For(1000, 3, func(n int) error {
		i := n * 7 % len(files)
		data, err := files[i].ReadAll(10)
		if err == nil && string(data) != fmt.Sprint(i) {
			err = fmt.Errorf("file %d reads as %q", i, data)
		}
		return err
	})
	if err != nil || p.open.Len() > 3 {
		t.Errorf("got %v with %d open", err, p.open.Len())
	}
}

func TestAReadGivesItsOwnVersionOrNothing(t *testing.T) {
	overwrite := func(path string) error { return os.WriteFile(path, []byte("newer"), 0o644) }
	replace := func(path string) error { return errors.Join(overwrite(path+"2"), os.Rename(path+"2", path)) }
	chmod := func(path string) error { return os.Chmod(path, 0o400) }
	for name, c := range map[string]struct {
		change        func(string) error
		evicted, want bool
	}{
		"overwritten":          {overwrite, false, false},
		"replaced":             {replace, false, true},
		"replaced and evicted": {replace, true, false},
		"removed and evicted":  {os.Remove, true, false},
		"chmod and evicted":    {chmod, true, true},
	} {
		f := create(t, NewPool(), "old")
		if err := c.change(f.Name()); err != nil {
			t.Fatal(err)
		}
		if c.evicted {
			f.Rest()
		}
		data, err := f.ReadAll(10)
		if c.want && (err != nil || string(data) != "old") || !c.want && !errors.Is(err, ErrStale) {
			t.Errorf("%s: got %q, %v", name, data, err)
		}
	}
}

func TestAFIFOIsRefusedRatherThanAwaited(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := unix.Mkfifo(path, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := NewPool().Open(path); !errors.Is(err, errNotRegular) {
		t.Errorf("got %v", err)
	}
}
