package fs

import (
	"cmp"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/views"
)

// An openDir keeps its binding, so that a listing never mixes two trees.
type openDir struct {
	binding
	control exchange
	// withFiles is set if the listing gives the attributes of files too.
	withFiles bool
	// cached is set if the handle reads and fills the kernel's copy of the listing.
	cached atomic.Bool
}

// dots is the number of offsets that "." and ".." take before position 0.
const dots = 2

func (r *rawFS) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	s, err := r.slots.dir(in.NodeId)
	if err != nil {
		return r.errno(err, s.slot, "")
	}
	d := &openDir{binding: s, withFiles: r.walkers.opened(in.Pid, s.slot)}
	out.Fh, out.OpenFlags = r.dirs.add(d), fuse.FOPEN_KEEP_CACHE
	r.slots.whileCurrent(s, func(s *slot) {
		if s.oldListing {
			return
		}
		d.cached.Store(true)
		out.OpenFlags |= fuse.FOPEN_CACHE_DIR
		if d.withFiles && s.known.isEmpty() { // a kept listing would bring no attributes
			out.OpenFlags &^= fuse.FOPEN_KEEP_CACHE
		}
	})
	return fuse.OK
}

func (r *rawFS) ReleaseDir(in *fuse.ReleaseIn) { r.dirs.remove(in.Fh) }

func (r *rawFS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	d := r.dirs.get(in.Fh)
	return r.errno(d.list(in.Offset, out.AddDirEntry), d.slot, "")
}

// ReadDirPlus lists a directory and looks up its subdirectories. It looks up the files
// too if the caller is likely to ask for them (see [walkers]). Other entries get node
// id 0, which tells the kernel that there was no lookup.
func (r *rawFS) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	d := r.dirs.get(in.Fh)
	var lookups []*fuse.EntryOut
	err := d.list(in.Offset, func(e fuse.DirEntry) bool {
		lookup := out.AddDirLookupEntry(e)
		position := int(e.Off) - 1 - dots
		if lookup != nil && position >= 0 && (e.Mode == fuse.S_IFDIR || d.withFiles) {
			// A damaged entry is listed, and fails when it is looked up.
			_ = parallel.Safely(func() error { return r.entry(d.binding, position, e.Name, lookup) })
			lookups = append(lookups, lookup)
		}
		return lookup != nil
	})
	// If the tree was swapped during the listing, these entries may reach the kernel
	// after the notices that should drop them. So it must not cache them.
	if !r.slots.isCurrent(d.binding) {
		for _, lookup := range lookups {
			lookup.SetEntryTimeout(0)
			lookup.SetAttrTimeout(0)
		}
	}
	return r.errno(err, d.slot, "")
}

// list calls add with the entries from offset on, until it reports false.
func (d *openDir) list(offset uint64, add func(fuse.DirEntry) bool) error {
	n, err := d.dir.Len()
	if err != nil {
		return err
	}
	if n > maxEntries {
		return errTooManyEntries
	}
	for ; offset < uint64(n+dots); offset++ {
		entry, inode, ok := d.entryAt(int(offset))
		if !ok {
			continue
		}
		e := fuse.DirEntry{Name: entry.Name, Ino: inode, Mode: fuse.S_IFREG, Off: offset + 1}
		if entry.IsDir {
			e.Mode = fuse.S_IFDIR
		}
		if !add(e) {
			break
		}
	}
	return nil
}

func (d *openDir) entryAt(offset int) (entry views.Entry, inode uint64, ok bool) {
	switch offset {
	case 0:
		return views.Entry{Name: ".", IsDir: true}, d.slot.inode, true
	case 1:
		return views.Entry{Name: "..", IsDir: true}, cmp.Or(d.slot.parent, d.slot).inode, true
	}
	entry, ok = d.dir.Entry(offset - dots)
	return entry, place{d.slot, entry.Name}.inode(), ok
}
