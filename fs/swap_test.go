package fs

import (
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/hanwen/go-fuse/v2/fuse"
	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func TestSwapRetiresFilesButNotOpenOnes(t *testing.T) {
	k := newKernel(folder("d", folder("open", text("old"), "closed", text("old"))))
	dir, open, closed := k.id("d"), k.id("d/open"), k.id("d/closed")
	opened, _ := k.open(open)
	listing := k.openDir(dir)
	before, _ := k.stat(open)

	k.slots.swap(folder("d", folder("added", text("x"), "open", text("newer"))))

	if _, status := k.open(closed); status != estale {
		t.Errorf("opening a retired id: %v", status)
	}
	if got, _ := k.read(opened.Fh, 0, 100); got != "old" {
		t.Errorf("the open file reads %q", got)
	}
	if attr, status := k.stat(open); !status.Ok() || attr != before {
		t.Errorf("fstat gives %v, %v; want %v", attr, status, before)
	}
	if entries, _ := k.readDir(listing, dots, 4096, true); len(entries) != 2 || entries[1].name != "closed" {
		t.Errorf("the open directory lists %v", entries)
	}
	fresh, _ := k.lookup(dir, "open")
	if got, _ := k.content(fresh.NodeId); got != "newer" || fresh.Ino != before.Ino {
		t.Errorf("the old directory id leads to %q with inode %d, want inode %d", got, fresh.Ino, before.Ino)
	}
	if k.log.Len() > 0 {
		t.Errorf("routine answers were logged: %s", &k.log)
	}
}

func TestSwapFreesTheOldTree(t *testing.T) {
	old := folder("f", text("x"))
	watched := weak.Make(old)
	k := newKernel(folder("d", old))
	k.id("d/f")
	k.slots.swap(folder())
	runtime.GC()
	if watched.Value() != nil {
		t.Error("a slot keeps a directory of the old tree alive")
	}
	runtime.KeepAlive(k)
}

// Whatever the order of lookups, forgets and swaps, a directory id that the
// kernel holds leads to the record it first stood for, or to ESTALE.
func TestHeldDirectoriesNeverChangeRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type reference struct {
			outer, inner uint64
			name, origin string
		}
		var held []reference
		names, records := rapid.SampledFrom([]string{"a", "b", "c"}), map[string]string{}
		k := newKernel(folder())
		forget := func(r reference) { k.Forget(r.inner, 1); k.Forget(r.outer, 1) }
		t.Repeat(map[string]func(*rapid.T){
			"swap": func(t *rapid.T) {
				records = rapid.MapOf(names, rapid.SampledFrom([]string{"x", "y"})).Draw(t, "records")
				root := folder()
				for name, origin := range records {
					root.Add(name, bound{folder("sub", folder("f", text(name+origin))), origin})
				}
				k.slots.swap(root)
			},
			"lookup": func(t *rapid.T) {
				name := names.Draw(t, "name")
				if outer, status := k.lookup(fuse.FUSE_ROOT_ID, name); status.Ok() {
					inner, _ := k.lookup(outer.NodeId, "sub")
					held = append(held, reference{outer.NodeId, inner.NodeId, name, records[name]})
				} else if records[name] != "" || status != fuse.ENOENT {
					t.Fatalf("looking up %s: %v", name, status)
				}
			},
			"forget": func(*rapid.T) {
				if len(held) > 0 {
					forget(held[0])
					held = held[1:]
				}
			},
			"use": func(t *rapid.T) {
				for _, r := range held {
					file, status := k.lookup(r.inner, "f")
					got, _ := k.content(file.NodeId)
					if same := records[r.name] == r.origin; same && got != r.name+r.origin || !same && status != estale {
						t.Fatalf("%+v gives %q, %v among %v", r, got, status, records)
					}
				}
			},
		})
		for _, r := range held {
			forget(r)
		}
		if k.slots.len() != 1 || len(k.slots.bySerial) > 2 {
			t.Fatalf("%d slots and %d serials are left", k.slots.len(), len(k.slots.bySerial))
		}
	})
}

func TestLookupThatASwapOvertakesSeesTheNewTree(t *testing.T) {
	for _, old := range []views.Node{text("old"), folder()} {
		var k *kernel
		k = newKernel(tree.Lazy(someTime, func() (views.Dir, error) {
			k.slots.swap(folder("f", text("new")))
			return folder("f", old), nil
		}))
		if got, status := k.content(k.id("f")); got != "new" {
			t.Errorf("read %q, %v", got, status)
		}
	}
}

func TestSwapsUnderConcurrentReaders(t *testing.T) {
	version := func(i int) views.Dir { // the two files change places
		if i%2 == 0 {
			return folder("d", folder("a", text("a"), "b", text("b")))
		}
		return folder("d", folder("b", text("b"), "a", text("a")))
	}
	k := newKernel(version(0))
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for i := range 2000 {
				dir := k.id("d")
				file, _ := k.lookup(dir, "a")
				if got, status := k.content(file.NodeId); got != "a" && status != estale {
					t.Errorf("a reads as %q, %v", got, status)
				}
				k.Forget(dir, 1)
				if i%50 == 0 {
					k.slots.swap(version(i / 50))
				}
			}
		})
	}
	readers.Wait()
}
