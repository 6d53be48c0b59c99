package fs

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"pgregory.net/rapid"
)

func TestPositionsAreASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		position := rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(0, maxEntries-1))
		var set positions
		want := map[int]bool{}
		for _, p := range rapid.SliceOf(position).Draw(t, "added") {
			set.add(p)
			want[p] = true
		}
		probe := position.Draw(t, "probe")
		if got := slices.Sorted(set.all()); !slices.Equal(got, slices.Sorted(maps.Keys(want))) || set.has(probe) != want[probe] || set.isEmpty() != (len(want) == 0) {
			t.Fatalf("the set has %v, want %v", got, want)
		}
	})
}

func TestOnlyThoseWhoAskForAttributesGetThemWithAListing(t *testing.T) {
	const files = 8
	full := folder()
	for i := range files {
		full.Add(strconv.Itoa(i), text("x"))
	}
	for asked, want := range map[int]int{0: 0, files/2 - 1: 0, files / 2: files} {
		k := newKernel(folder("first", full, "second", full))
		first, second := k.id("first"), k.id("second")
		k.openDir(first)
		for i := range asked {
			k.lookup(first, strconv.Itoa(i))
		}
		entries, _ := k.readDir(k.openDir(second), dots, 4096, true)
		described := slices.DeleteFunc(entries, func(e dirent) bool { return e.id == 0 })
		if len(described) != want {
			t.Errorf("after %d lookups, a listing describes %d files, want %d", asked, len(described), want)
		}
		if k.walkers.opened(4321, k.slots.root) {
			t.Error("another thread is taken to want attributes too")
		}
	}
}

func TestOnlySmallNPYFilesAskForSmallBuffers(t *testing.T) {
	for _, c := range []struct {
		name       string
		size, want int
	}{
		{"a.npy", minDirectIO, npyBlockSize}, {"a.npy", minDirectIO - 1, blockSize},
		{"a.npy", maxSmallNPY, blockSize}, {"a.csv", minDirectIO, blockSize},
	} {
		k := newKernel(folder(c.name, text(strings.Repeat("x", c.size))))
		k.directIO = true
		if attr, _ := k.stat(k.id(c.name)); int(attr.Blksize) != c.want {
			t.Errorf("%+v: got %d", c, attr.Blksize)
		}
	}
}

func TestASwapNeverWaitsInTheKernelBehindAStuckLookup(t *testing.T) {
	k := newKernel(folder("stuck", folder("first", text("x")), "free", folder("second", text("x"), "unseen", text("x"))))
	stuck := k.id("stuck")
	k.id("stuck/first")
	k.id("free/second")
	device, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	c := &conn{fd: int(device.Fd()), raw: k.rawFS}
	c.calls.active = map[uint64]*call{1: {opcode: opLookup, node: stuck, began: time.Now().Add(-time.Minute)}}
	dropped := func() (names []string) {
		notices, _ := os.ReadFile(device.Name())
		return slices.DeleteFunc([]string{"first", "second", "unseen"}, func(name string) bool { return !bytes.Contains(notices, []byte(name)) })
	}

	postponed := c.dropFiles(k.slots.swap(folder()))
	if got := dropped(); !slices.Equal(got, []string{"second"}) || len(postponed) != 1 {
		t.Errorf("while the lookup is stuck, %v are dropped and %d directories wait", got, len(postponed))
	}
	clear(c.calls.active)
	if postponed = c.dropFiles(postponed); !slices.Equal(dropped(), []string{"first", "second"}) || len(postponed) != 0 {
		t.Errorf("afterwards, %v are dropped and %d directories wait", dropped(), len(postponed))
	}
}

func TestListingsAreCachedAgainAfterASwap(t *testing.T) {
	k := newKernel(folder("held", folder(), "free", folder()))
	held, free := k.id("held"), k.id("free")
	k.openDir(held)
	c := &conn{raw: k.rawFS, closed: true}
	c.dropAttributesAndListings(k.slots.swap(folder("held", folder(), "free", folder())))
	for id, want := range map[uint64]bool{held: false, free: true} {
		var out fuse.OpenOut
		k.OpenDir(nil, &fuse.OpenIn{InHeader: header(id)}, &out)
		if cached := out.OpenFlags&fuse.FOPEN_CACHE_DIR != 0; cached != want {
			t.Errorf("held %v: cached %v", id == held, cached)
		}
	}
}
