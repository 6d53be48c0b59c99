package fs

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/views"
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

func TestOnlyMissingNamesExpire(t *testing.T) {
	const longJob = 30 * 24 * time.Hour
	k := newKernel(folder("d", folder("f", text("x"))))
	for _, path := range []string{"d", "d/f"} {
		found, _ := k.lookup(fuse.FUSE_ROOT_ID, path)
		var attr fuse.AttrOut
		k.GetAttr(nil, &fuse.GetAttrIn{InHeader: header(found.NodeId)}, &attr)
		if kept := min(found.EntryTimeout(), found.AttrTimeout(), attr.Timeout()); kept < longJob {
			t.Errorf("the kernel may keep %s for only %v", path, kept)
		}
	}
	if missing, _ := k.lookup(fuse.FUSE_ROOT_ID, "d/none"); missing.EntryTimeout() > time.Second {
		t.Errorf("the kernel may take a name for missing for %v", missing.EntryTimeout())
	}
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

// recordNotices returns a connection, and a function that tells which of some
// names the kernel has been told to drop.
func recordNotices(t *testing.T, k *kernel) (c *conn, dropped func(names ...string) []string) {
	device, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.Close() })
	c = &conn{fd: int(device.Fd()), raw: k.rawFS, calls: calls{active: map[uint64]*call{}}}
	return c, func(names ...string) []string {
		notices, _ := os.ReadFile(device.Name())
		return slices.DeleteFunc(names, func(name string) bool { return !bytes.Contains(notices, []byte(name)) })
	}
}

// A hookedDir calls its hooks, if they are set, before it answers.
type hookedDir struct {
	views.Dir
	onEntry, onChild func(position int)
}

func (d *hookedDir) Entry(i int) (views.Entry, bool) {
	if d.onEntry != nil {
		d.onEntry(i)
	}
	return d.Dir.Entry(i)
}

func (d *hookedDir) Child(i int) (views.Node, error) {
	if d.onChild != nil {
		d.onChild(i)
	}
	return d.Dir.Child(i)
}

func TestAHungDirectoryHoldsUpNeitherASwapNorOtherDirectories(t *testing.T) {
	for name, hang := range map[string]func(c *conn, dir *hookedDir, id uint64) (end func()){
		"a lookup is stuck": func(c *conn, _ *hookedDir, id uint64) func() {
			lookup := new(call)
			c.calls.begin(&fuse.InHeader{Opcode: opLookup, NodeId: id, Unique: 1}, lookup)
			time.Sleep(time.Minute)
			return func() { c.calls.end(1, lookup) }
		},
		"the old tree cannot name its files": func(_ *conn, dir *hookedDir, _ uint64) func() {
			answered := make(chan struct{})
			dir.onEntry = func(int) { <-answered }
			return func() { close(answered) }
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			hung := &hookedDir{Dir: folder("first", text("x"))}
			k := newKernel(folder("hung", hung, "free", folder("second", text("x"), "unseen", text("x"))))
			k.id("hung/first")
			k.id("free/second")
			c, dropped := recordNotices(t, k)
			end := hang(c, hung, k.id("hung"))

			c.invalidate(k.slots.swap(folder()))
			if got := dropped("first", "second", "unseen"); !slices.Equal(got, []string{"second"}) || k.slots.root.oldListing || !strings.Contains(k.log.String(), "old sizes") {
				t.Errorf("while %s, %v are dropped, and the log has %q", name, got, &k.log)
			}
			end()
			time.Sleep(2 * patience)
			if got := dropped("first", "second", "unseen"); !slices.Equal(got, []string{"first", "second"}) {
				t.Errorf("%s, and afterwards %v are dropped", name, got)
			}
		})
	}
}

func TestASwapWaitsForAsLongAsNamesAreBeingDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := []string{"first", "second", "third", "fourth"}
		files := folder()
		slow := &hookedDir{Dir: files}
		k := newKernel(folder("slow", slow))
		for _, name := range names {
			files.Add(name, text("x"))
			k.id("slow/" + name)
		}
		slow.onEntry = func(int) { time.Sleep(maxSwapWait * 3 / 4) }
		c, dropped := recordNotices(t, k)
		c.invalidate(k.slots.swap(folder()))
		if got := dropped(slices.Clone(names)...); !slices.Equal(got, names) || k.log.Len() > 0 {
			t.Errorf("%v are dropped, and the log has %q", got, &k.log)
		}
	})
}

func TestTheKernelKeepsNothingOfAListingThatASwapOvertakes(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		root := &hookedDir{Dir: folder("quick", folder(), "slow", folder())}
		k := newKernel(root)
		root.onChild = func(position int) {
			if overtaken && position == 1 {
				k.slots.swap(folder())
			}
		}
		entries, _ := k.readDir(k.openDir(fuse.FUSE_ROOT_ID), dots, 4096, true)
		if len(entries) != 2 || entries[0].id == 0 || entries[0].kept == overtaken {
			t.Errorf("overtaken %v: the listing is %+v", overtaken, entries)
		}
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
