package sqlite

import (
	"cmp"
	"sync"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
)

// vfsName is the name of the virtual filesystem that SQLite uses in place of the real
// one. It has no journals and no temporary files, so nothing can be written.
const vfsName = "shardfs"

func init() { vfs.Register(vfsName, filesystem{}) }

// opening has the *pages of the connections that are being opened, by their names.
var opening sync.Map

type filesystem struct{}

func (filesystem) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	p, ok := opening.Load(name)
	if !ok {
		return nil, flags, sqlite3.CANTOPEN
	}
	return p.(*pages), flags, nil
}

func (filesystem) Delete(string, bool) error                   { return sqlite3.READONLY }
func (filesystem) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (filesystem) FullPathname(name string) (string, error)    { return name, nil }

// pages is the database as one connection reads it.
type pages struct {
	file  *source.File
	cache *cache.Cache
	owner cache.Owner
	// failure is the first error of the source. SQLite itself keeps only an error code.
	failure error
	// run is set while a blob is being read.
	run *run
	// last is the offset of the page that was read last.
	last int64
}

// forget drops the last page from all caches. SQLite has found it damaged, and it may be
// a corrupt response from a server.
func (p *pages) forget() {
	p.cache.Drop(cache.Key{Owner: p.owner, Part: p.last})
	p.file.Forget(p.last, 1)
}

func (p *pages) ReadAt(dst []byte, off int64) (int, error) {
	var err error
	p.last = off
	switch {
	case off+int64(len(dst)) > p.file.Size():
		return 0, sqlite3.CORRUPT
	case p.run != nil:
		err = p.run.read(p.file, dst, off)
	default:
		err = p.readPage(dst, off)
	}
	if err != nil {
		p.failure = cmp.Or(p.failure, err)
		return 0, err
	}
	return len(dst), nil
}

// readPage reads a page of a table's B-tree. It fetches that page alone, since its
// neighbours are usually pages of large blobs.
func (p *pages) readPage(dst []byte, off int64) error {
	read := func(dst []byte) error {
		return p.file.ReadRanges([]source.Range{{Offset: off, Data: dst, IsAlone: true}})
	}
	if off == 0 || !p.cache.Work.IsSlow() {
		return read(dst)
	}
	page, err := p.cache.Bytes(cache.Key{Owner: p.owner, Part: off}, len(dst), read)
	if err != nil {
		return err
	}
	defer page.Release()
	if len(page.Bytes()) != len(dst) { // SQLite may ask for a part of a page
		return read(dst)
	}
	copy(dst, page.Bytes())
	return nil
}

// A run reads the pages of a blob many at a time. They form a chain, in which each page
// names the next, and they are usually adjacent.
type run struct {
	buffer []byte
	start  int64 // the offset of held in the file
	held   []byte
	// left is about how many bytes of the chain are still to come.
	left int64
	// used is how many bytes SQLite has taken since the chain last jumped.
	used int64
}

func (r *run) read(file *source.File, dst []byte, off int64) error {
	size, end := int64(len(dst)), r.start+int64(len(r.held))
	if off < r.start || off+size > end {
		length := r.left
		if r.held != nil {
			// After a jump the next stretch may be as short as the last. This limit
			// keeps the bytes read for a scattered chain linear in its length.
			length = min(length, 2*r.used)
		}
		if off != end {
			r.used = 0
		}
		r.start, r.held = off, r.buffer[:max(size, min(length, int64(len(r.buffer)), file.Size()-off))]
		if err := file.ReadRanges([]source.Range{{Offset: off, Data: r.held}}); err != nil {
			r.held = nil
			return err
		}
	}
	copy(dst, r.held[off-r.start:])
	r.left, r.used = r.left-size, r.used+size
	return nil
}

func (p *pages) Size() (int64, error) { return p.file.Size(), nil }

// DeviceCharacteristics says that the file never changes, so SQLite takes no locks.
// That holds, since a [source.File] fails rather than read another version.
func (*pages) DeviceCharacteristics() vfs.DeviceCharacteristic { return vfs.IOCAP_IMMUTABLE }

func (*pages) WriteAt([]byte, int64) (int, error) { return 0, sqlite3.READONLY }
func (*pages) Truncate(int64) error               { return sqlite3.READONLY }
func (*pages) Sync(vfs.SyncFlag) error            { return sqlite3.READONLY }
func (*pages) Lock(vfs.LockLevel) error           { return nil }
func (*pages) Unlock(vfs.LockLevel) error         { return nil }
func (*pages) CheckReservedLock() (bool, error)   { return false, nil }
func (*pages) SectorSize() int                    { return 0 }
func (*pages) Close() error                       { return nil }
