package cache

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	slabSize = 32 << 20
	// maxSlabbed limits the total size of all slabs ever mapped. A freed buffer leaves a hole
	// that splits its slab into two mappings, and Linux limits their number.
	maxSlabbed = 1 << 30
)

// pages allocates memory from the kernel. Page faults on small pages can cost as much as
// decoding into them, so buffers are cut from large slabs that use huge pages.
type pages struct {
	mu      sync.Mutex
	slab    []byte // the part that is not handed out yet
	slabbed int
}

// get returns a buffer of size bytes, which must be a whole number of pages. It faults in
// the first used bytes.
func (p *pages) get(size, used int) (buf []byte, err error) {
	if checked {
		return make([]byte, size), nil
	}
	buf = p.cut(size)
	if buf == nil {
		if buf, err = mapAnonymous(size); err != nil {
			return nil, err
		}
	}
	_ = unix.Madvise(buf[:used], unix.MADV_POPULATE_WRITE) // before Linux 5.14 this fails, and pages fault in on first use
	return buf, nil
}

func (p *pages) cut(size int) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.slab) < size {
		if size > slabSize/2 || p.slabbed >= maxSlabbed {
			return nil
		}
		slab, err := mapAnonymous(slabSize)
		if err != nil {
			return nil
		}
		_ = unix.Madvise(slab, unix.MADV_HUGEPAGE) // only a hint
		unmap(p.slab)
		p.slab, p.slabbed = slab, p.slabbed+slabSize
	}
	buf := p.slab[:size:size]
	p.slab = p.slab[size:]
	return buf
}

// close frees the rest of the slab, and starts no other.
func (p *pages) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	unmap(p.slab)
	p.slab, p.slabbed = nil, maxSlabbed
}

func mapAnonymous(size int) ([]byte, error) {
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(start), size), nil
}

// unmap gives buffers back to the kernel, to their full capacity.
func unmap(buffers ...[]byte) {
	for _, buf := range buffers {
		if cap(buf) > 0 && !checked {
			_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(buf)), uintptr(cap(buf))) // a failure only wastes memory
		}
	}
}
