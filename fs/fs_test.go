package fs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// sparse makes some positions of a directory vacant.
type sparse struct {
	views.Dir
	present []bool
}

func (s sparse) Entry(i int) (views.Entry, bool) {
	entry, _ := s.Dir.Entry(i)
	return entry, s.present[i]
}

func TestListingInAnyPieces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		present := rapid.SliceOf(rapid.Bool()).Draw(t, "present")
		dir, want := folder(), []string{".", ".."}
		for i := range present {
			dir.Add(strconv.Itoa(i), []views.Node{text("x"), folder()}[i%2])
			if present[i] {
				want = append(want, strconv.Itoa(i))
			}
		}
		k := newKernel(sparse{dir, present})
		var got []string
		for offset := uint64(0); ; {
			k.walkers.byThread = nil // or the lookups below would make later listings look up files too
			// A new handle each time, as after seekdir.
			entries, status := k.readDir(k.openDir(fuse.FUSE_ROOT_ID), offset, rapid.IntRange(160, 999).Draw(t, "size"), rapid.Bool().Draw(t, "plus"))
			if !status.Ok() || len(entries) == 0 {
				break
			}
			for _, e := range entries {
				got, offset = append(got, e.name), e.next
				looked, status := k.lookup(fuse.FUSE_ROOT_ID, e.name)
				if status.Ok() && looked.Ino != e.inode || e.id != 0 && (e.id != looked.NodeId || !looked.IsDir()) {
					t.Fatalf("%+v is looked up as %v", e, &looked)
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("listed %v, want %v", got, want)
		}
	})
}

func TestReadsMatchTheContent(t *testing.T) {
	content := make([]byte, 5<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	budget := cache.New(64 << 20)
	k := newKernel(folder("f", &tree.File{Content: bytes.NewReader(content), Cache: budget, BandSize: 300_000}))
	rapid.Check(t, func(t *rapid.T) {
		opened, _ := k.open(k.id("f"))
		defer k.Release(nil, &fuse.ReleaseIn{Fh: opened.Fh})
		off := rapid.IntRange(0, len(content)+9).Draw(t, "offset")
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 4096, 128 << 10, maxRead}), 1, 4).Draw(t, "sizes") {
			got, status := k.read(opened.Fh, uint64(off), size)
			if want := content[min(off, len(content)):min(off+size, len(content))]; !status.Ok() || got != string(want) {
				t.Fatalf("%d bytes at %d: got %d, %v", size, off, len(got), status)
			}
			off += size
		}
	})
}

// A faulty file gives half of each read, and its error.
type faulty struct {
	views.File
	err error
}

func (f faulty) Open() (views.Handle, error)             { return f, nil }
func (f faulty) Close() error                            { return nil }
func (f faulty) ReadAt(dst []byte, _ int64) (int, error) { return len(dst) / 2, f.err }

func TestFailedReadsAreNeverShort(t *testing.T) {
	for cause, want := range map[error]fuse.Status{
		io.EOF:                 fuse.EIO,
		errors.New("bad CRC"):  fuse.EIO,
		source.Stale("/shard"): estale,
		&os.PathError{Op: "open", Path: "/chunk", Err: syscall.ENOENT}: fuse.EIO,
	} {
		plain := faulty{text("0123456789"), cause}
		for _, file := range []views.File{plain, &tree.File{Content: plain}} {
			k := newKernel(folder("d", folder("f", file)))
			if got, status := k.content(k.id("d/f")); status != want {
				t.Errorf("%T with %v: read %q, %v; want %v", file, cause, got, status, want)
			}
			if log := k.log.String(); !strings.Contains(log, "request.path=/d/f") || !strings.Contains(log, cause.Error()) {
				t.Errorf("%T with %v: logged %q", file, cause, log)
			}
		}
	}
}

func TestOversizedDirectoryIsRefused(t *testing.T) {
	k := newKernel(&tree.Series{
		Count: maxEntries + 1, Name: strconv.Itoa,
		Position: func(name string) (int, bool) { i, err := strconv.Atoi(name); return i, err == nil },
		Node:     func(i int) (views.Node, error) { return text(strconv.Itoa(i)), nil },
	})
	last := strconv.Itoa(maxEntries - 1)
	if got, status := k.content(k.id(last)); got != last {
		t.Errorf("the last position reads %q, %v", got, status)
	}
	_, lookup := k.lookup(fuse.FUSE_ROOT_ID, strconv.Itoa(maxEntries))
	if _, listing := k.readDir(k.openDir(fuse.FUSE_ROOT_ID), 0, 4096, false); lookup != fuse.EIO || listing != fuse.EIO {
		t.Errorf("past the limit, a lookup gives %v and a listing %v", lookup, listing)
	}
}

func TestOnlyLargeFilesUseDirectIO(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		for _, size := range []int{minDirectIO - 1, minDirectIO} {
			k := newKernel(folder("f", text(strings.Repeat("x", size))))
			k.directIO = allowed
			opened, _ := k.open(k.id("f"))
			if direct := opened.OpenFlags&fuse.FOPEN_DIRECT_IO != 0; direct != (allowed && size == minDirectIO) {
				t.Errorf("allowed %v, size %d: direct %v", allowed, size, direct)
			}
		}
	}
}

func TestControlAnswersItsOwnerInPieces(t *testing.T) {
	k, release, calls := newKernel(folder()), make(chan struct{}), 0
	want := strings.Repeat("7", 2*pieceSize+5)
	k.owner.Uid = 1000
	k.opts.Control = func(request uint8) []byte {
		<-release
		calls++
		return bytes.Repeat(fmt.Append(nil, request), len(want))
	}
	in := &fuse.IoctlIn{InHeader: header(fuse.FUSE_ROOT_ID), Fh: k.openDir(fuse.FUSE_ROOT_ID), Cmd: controlIoctl | 7}
	var out fuse.IoctlOut
	piece, interrupt := make([]byte, pieceSize), make(chan struct{})
	close(interrupt)

	in.Uid = 1001
	if status := k.Ioctl(nil, in, nil, &out, piece); status != fuse.EPERM {
		t.Errorf("another user gets %v", status)
	}
	in.Uid = 1000
	if status := k.Ioctl(interrupt, in, nil, &out, piece); status != fuse.EINTR {
		t.Errorf("an interrupted request gets %v", status)
	}
	close(release)
	var got []byte
	for k.Ioctl(nil, in, nil, &out, piece).Ok() && out.Result > 0 {
		got = append(got, piece[:out.Result]...)
	}
	if string(got) != want || calls != 1 {
		t.Errorf("got %d bytes of %d, from %d calls", len(got), len(want), calls)
	}
}

func BenchmarkRead(b *testing.B) {
	k := newKernel(folder("f", text(strings.Repeat("x", 4096))))
	opened, _ := k.open(k.id("f"))
	in := &fuse.ReadIn{Fh: opened.Fh, Size: 4096}
	var out reply
	b.ReportAllocs()
	for b.Loop() {
		k.rawFS.read(in, &out, nil)
		out.release()
	}
}
