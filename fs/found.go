package fs

import (
	"sync/atomic"

	"github.com/shardfs/shardfs/views"
)

// A foundFile is the result of a lookup.
type foundFile struct {
	id   uint64
	file views.File
	place
}

// foundFiles keeps the files of the latest lookups, so that they need not be built again
// when they are opened. An open usually follows its lookup at once, but rsync lists some
// thousand files ahead of those that it copies. The zero value is empty.
type foundFiles struct {
	last atomic.Pointer[foundFile]
	// small is a hash table in which a newer file replaces an older. It takes no file
	// over maxSmall, since a file may hold its content in memory.
	small [1 << foundBits]atomic.Pointer[foundFile]
}

const (
	foundBits = 13
	maxSmall  = 16 << 10
)

func (all *foundFiles) bucketOf(id uint64) *atomic.Pointer[foundFile] {
	const goldenRatio = 0x9e3779b97f4a7c15 // which spreads the ids evenly
	return &all.small[id*goldenRatio>>(64-foundBits)]
}

func (all *foundFiles) add(f *foundFile) {
	all.last.Store(f)
	if f.file.Size() <= maxSmall {
		all.bucketOf(f.id).Store(f)
	}
}

// get returns the file with a node id, or nil.
func (all *foundFiles) get(id uint64) *foundFile {
	for _, f := range [...]*foundFile{all.last.Load(), all.bucketOf(id).Load()} {
		if f != nil && f.id == id {
			return f
		}
	}
	return nil
}

func (all *foundFiles) clear() {
	all.last.Store(nil)
	for i := range all.small {
		all.small[i].Store(nil)
	}
}
