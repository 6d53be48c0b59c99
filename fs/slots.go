package fs

import (
	"errors"
	"hash/maphash"
	"path"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// The high bits of a node id are a serial number, which is never reused. The low
// positionBits are zero for a directory, and the position plus one for a file.
//
// A directory has the serial of its slot, which lasts across swaps. A file has the
// serial of its directory's binding, which ends at a swap. So the kernel cannot mix up
// the pages or the sizes of two versions of a file.
const (
	positionBits = 28
	maxEntries   = 1<<positionBits - 1
	rootSerial   = 1
)

func splitID(id uint64) (serial uint64, position int, isDir bool) {
	if id == fuse.FUSE_ROOT_ID {
		return rootSerial, -1, true
	}
	position = int(id&maxEntries) - 1
	return id >> positionBits, position, position < 0
}

// A place is a name in a directory.
type place struct {
	parent *slot
	name   string
}

// A slot is a directory that the kernel has looked up.
type slot struct {
	place
	serial uint64
	inode  uint64
	origin uint64 // see originOf

	// Guarded by slotTable.mu.
	lookups       uint64
	dir           views.Dir // nil from a swap until the next use
	bindingSerial uint64
	// known are the files of dir that the kernel was told about, mapped those that a
	// program has mapped into its memory, and opened the small ones that it has opened.
	known, mapped, opened positions
	// failed are those of which a read has failed since they were last opened.
	failed positions
	// oldListing is set while the kernel may hold a listing from an earlier tree.
	oldListing bool
}

func (s *slot) id() uint64 {
	if s.parent == nil {
		return fuse.FUSE_ROOT_ID
	}
	return s.serial << positionBits
}

func (s *slot) path() string {
	if s.parent == nil {
		return "/"
	}
	return path.Join(s.parent.path(), s.name)
}

var originSeed = maphash.MakeSeed()

// originOf returns a hash of the origin of a [tree.Bound] directory, and 0 for any other.
// After a swap, a slot carries on only with a directory of the same name and origin.
func originOf(dir views.Dir) uint64 {
	if bound, ok := dir.(tree.Bound); ok {
		return maphash.String(originSeed, bound.Origin())
	}
	return 0
}

// A binding is a slot together with its directory in one tree. It is current
// until that tree is swapped out or the kernel forgets the slot.
type binding struct {
	slot   *slot
	dir    views.Dir
	serial uint64
}

func (b binding) fileID(position int) uint64 { return b.serial<<positionBits | uint64(position+1) }

// A slotTable maps node ids to directories. It never calls into the tree while
// it holds its lock, so a slow directory holds up no other.
type slotTable struct {
	root *slot

	mu         sync.Mutex
	bySerial   map[uint64]*slot // by their own serials and those of their bindings
	byPlace    map[place]*slot
	lastSerial uint64
}

func newSlotTable(root views.Dir) *slotTable {
	s := &slot{serial: rootSerial, inode: rootInode, dir: root, bindingSerial: rootSerial}
	return &slotTable{root: s, bySerial: map[uint64]*slot{rootSerial: s}, byPlace: make(map[place]*slot), lastSerial: rootSerial}
}

func (t *slotTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byPlace) + 1
}

// dir returns the binding of the directory with the given node id.
func (t *slotTable) dir(id uint64) (binding, error) {
	serial, _, _ := splitID(id)
	t.mu.Lock()
	s := t.bySerial[serial]
	t.mu.Unlock()
	if s == nil {
		return binding{}, errRetired
	}
	return t.resolve(s)
}

// holder returns the directory of the files whose node ids have the given serial. It
// fails if they belong to an earlier tree.
func (t *slotTable) holder(serial uint64) (binding, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.bySerial[serial]
	if s == nil || s.bindingSerial != serial {
		return binding{}, errRetired
	}
	return s.binding(), nil
}

// resolve returns a slot's binding, and finds it by name after a swap.
func (t *slotTable) resolve(s *slot) (binding, error) {
	for {
		t.mu.Lock()
		current := s.binding()
		t.mu.Unlock()
		if current.dir != nil {
			return current, nil
		}
		parent, err := t.resolve(s.parent)
		if err != nil {
			return current, err
		}
		node, err := tree.Lookup(parent.dir, s.name)
		if err != nil && !errors.Is(err, views.ErrNotFound) {
			return current, err
		}
		dir, ok := node.(views.Dir)
		if err != nil || !ok || originOf(dir) != s.origin || !t.rebind(s, parent, dir) {
			return current, errRetired
		}
	}
}

// rebind gives s the directory that was found in parent, unless the tree has
// been swapped again since. It reports false if s has been forgotten.
func (t *slotTable) rebind(s *slot, parent binding, dir views.Dir) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.lookups > 0 && s.dir == nil && parent.isCurrent() {
		t.bind(s, dir)
	}
	return s.lookups > 0
}

// enter counts a lookup of dir, which was found in parent, and returns its
// slot. It returns nil if parent belongs to an earlier tree.
func (t *slotTable) enter(parent binding, name string, dir views.Dir) *slot {
	at, origin := place{parent.slot, name}, originOf(dir)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !parent.isCurrent() {
		return nil
	}
	s := t.byPlace[at]
	switch {
	case s == nil || s.origin != origin:
		t.lastSerial++
		s = &slot{place: at, serial: t.lastSerial, inode: at.inode(), origin: origin, dir: dir, bindingSerial: t.lastSerial}
		t.bySerial[s.serial], t.byPlace[at] = s, s
	case s.dir == nil:
		t.bind(s, dir)
	}
	s.lookups++
	return s
}

// whileCurrent calls change under the table's lock, unless b belongs to an earlier tree.
func (t *slotTable) whileCurrent(b binding, change func(*slot)) (current bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !b.isCurrent() {
		return false
	}
	change(b.slot)
	return true
}

// withFile calls use under the table's lock, with the slot and the position of the file
// that has a node id, unless that belongs to an earlier tree.
func (t *slotTable) withFile(id uint64, use func(s *slot, position int)) {
	serial, position, _ := splitID(id)
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.bySerial[serial]; s != nil && s.bindingSerial == serial {
		use(s, position)
	}
}

// isCurrent reports whether b still belongs to the tree that is served.
func (t *slotTable) isCurrent(b binding) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return b.isCurrent()
}

// listingDropped notes that the kernel no longer has an old listing of s.
func (t *slotTable) listingDropped(s *slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.oldListing = false
}

// forget takes back n lookups of a directory, and frees its slot after the last.
func (t *slotTable) forget(serial, n uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.bySerial[serial]
	if s == nil || s == t.root {
		return
	}
	s.lookups -= min(n, s.lookups)
	if s.lookups > 0 {
		return
	}
	t.unbind(s)
	delete(t.bySerial, s.serial)
	if t.byPlace[s.place] == s {
		delete(t.byPlace, s.place)
	}
}

// swap binds the root to a new tree, unbinds all other slots, and returns what they held.
func (t *slotTable) swap(root views.Dir) []retiredDir {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := make([]retiredDir, 0, len(t.byPlace)+1)
	for serial, s := range t.bySerial {
		if serial == s.serial {
			old = append(old, retiredDir{s.binding(), s.known})
			s.oldListing = true
			t.unbind(s)
		}
	}
	t.bind(t.root, root)
	return old
}

// The functions below need slotTable.mu.

func (s *slot) binding() binding { return binding{s, s.dir, s.bindingSerial} }

func (b binding) isCurrent() bool { return b.slot.bindingSerial == b.serial }

func (t *slotTable) bind(s *slot, dir views.Dir) {
	t.lastSerial++
	s.dir, s.bindingSerial = dir, t.lastSerial
	t.bySerial[s.bindingSerial] = s
}

func (t *slotTable) unbind(s *slot) {
	if s.bindingSerial != s.serial {
		delete(t.bySerial, s.bindingSerial)
	}
	s.dir, s.bindingSerial = nil, 0
	s.known, s.mapped, s.opened, s.failed = positions{}, positions{}, positions{}, positions{}
}
