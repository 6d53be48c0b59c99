package zip

import (
	"archive/zip"
	"bufio"
	"bytes"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// A deflated entry can be decoded only from its start, or from a checkpoint: the
// end of one of its blocks, with the 32 KiB of output before it. The first pass
// over a large entry leaves checkpoints, so that a later read anywhere in it
// costs about their spacing. A reader who goes on where another has stopped
// takes over that one's inflater, and decodes nothing twice.
const (
	minSpacing = 1 << 20
	// maxCheckpoints holds those of one zip file to 32 MiB.
	maxCheckpoints = 1024
	// maxBlockSize bounds the cost of a read, as no checkpoint can lie inside a
	// block. Those of zlib have at most 8 MiB.
	maxBlockSize = 256 << 20
	// inputSize is how much deflated data is fetched at once.
	inputSize = 1 << 20
	// maxIdle is how many inflaters of one zip file wait for a reader to go on.
	maxIdle = 16
	// keptPages is how many of the pages on the way to a wanted one are cached,
	// since parallel readers ask for neighbours in any order.
	keptPages = 16
	// maxCheckedSize is the size up to which a deflated entry passes its CRC
	// before any of it is served.
	maxCheckedSize = 16 << 20
)

func checkpointSpacing(entries []entry) int64 {
	var total float64 // a damaged directory could overflow an integer
	for _, e := range entries {
		if e.method == zip.Deflate && e.size > minSpacing {
			total += float64(e.size)
		}
	}
	return int64(min(max(total/maxCheckpoints, minSpacing), 1<<50))
}

// An inflater decodes a large entry from some point on.
type inflater struct {
	object
	output   io.Reader
	position int64 // of the next byte of output
	blockEnd int64 // of the last block that has been decoded
}

func (o object) pageKey(number int64) cache.Key { return cache.Key{Owner: o.large.owner, Part: number} }

func (o object) inflatedPage(number int64) (*cache.Entry, error) {
	o.large.mu.Lock()
	defer o.large.mu.Unlock()
	err := o.findData()
	if err == nil && o.size <= maxCheckedSize && o.large.summed < o.size {
		err = o.withInflater(0, func(z *inflater) error { return z.advance(o.size, 0) })
	}
	if err == nil {
		err = o.checkSum()
	}
	if err != nil {
		return nil, err
	}
	start := number * pageSize
	return o.archive.cache.Bytes(o.pageKey(number), int(min(pageSize, o.size-start)), func(page []byte) error {
		return o.withInflater(start, func(z *inflater) error {
			if err := z.advance(start, start-keptPages*pageSize); err != nil {
				return err
			}
			return z.read(page)
		})
	})
}

// withInflater calls use with the inflater that is nearest before a position.
func (o object) withInflater(position int64, use func(*inflater) error) error {
	// Starting beyond the bytes that have been summed would leave a gap in them.
	checkpoints, latest := o.large.checkpoints, min(position, o.large.summed)
	var from flate.InflateCheckpoint
	if i := sort.Search(len(checkpoints), func(i int) bool { return checkpoints[i].UncompressedOffset > latest }); i > 0 {
		from = checkpoints[i-1]
	}
	z := o.archive.idle.take(o.entry, from.UncompressedOffset, position)
	if z == nil {
		z = &inflater{object: o, position: from.UncompressedOffset, blockEnd: from.UncompressedOffset}
		input := io.NewSectionReader(o.archive.file, o.large.data+from.CompressedOffset, o.packedSize-from.CompressedOffset)
		z.output = flate.NewReaderOpts(bufio.NewReaderSize(input, int(min(inputSize, input.Size()))), flate.WithResumeFrom(from), flate.WithEobCallback(z.endBlock))
	}
	err := use(z)
	if err == nil && z.position < o.size {
		o.archive.idle.put(z)
	}
	return err
}

func (z *inflater) endBlock(at flate.InflateCheckpoint) {
	l, last := z.large, int64(0)
	if len(l.checkpoints) > 0 {
		last = l.checkpoints[len(l.checkpoints)-1].UncompressedOffset
	}
	if z.blockEnd = at.UncompressedOffset; !at.Final && z.blockEnd-last >= z.archive.spacing {
		at.Window = bytes.Clone(at.Window)
		l.checkpoints = append(l.checkpoints, at)
	}
}

// advance decodes up to the end of a page, and caches the pages from keepFrom on.
func (z *inflater) advance(end, keepFrom int64) error {
	if z.position == end {
		return nil
	}
	scratch, err := z.archive.cache.Scratch(pageSize)
	if err != nil {
		return err
	}
	defer scratch.Release()
	for z.position < end {
		start := z.position
		data := scratch.Bytes()[:min(pageSize-start%pageSize, end-start)]
		if err := z.read(data); err != nil {
			return err
		}
		if start%pageSize == 0 && start >= keepFrom {
			page, err := z.archive.cache.Bytes(z.pageKey(start/pageSize), len(data), func(page []byte) error { copy(page, data); return nil })
			if err != nil {
				return err
			}
			page.Release()
		}
	}
	return nil
}

func (z *inflater) read(dst []byte) error {
	if z.position-z.blockEnd > maxBlockSize {
		return unreadable("it is deflated in a block of over %d bytes, which cannot be read in parts; unzip it first", maxBlockSize)
	}
	if err := fill(dst, z.output); err != nil {
		return err
	}
	z.large.addToSum(z.position, dst)
	z.position += int64(len(dst))
	return z.checkSum()
}

// idleInflaters are those that were used last, oldest first.
type idleInflaters struct {
	mu   sync.Mutex
	list []*inflater
}

// take returns the furthest inflater of an entry from first to last, or nil.
func (idle *idleInflaters) take(e *entry, first, last int64) (found *inflater) {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	for _, z := range idle.list {
		if z.entry == e && first <= z.position && z.position <= last {
			found, first = z, z.position
		}
	}
	idle.list = slices.DeleteFunc(idle.list, func(z *inflater) bool { return z == found })
	return found
}

func (idle *idleInflaters) put(z *inflater) {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if len(idle.list) == maxIdle {
		idle.list = slices.Delete(idle.list, 0, 1)
	}
	idle.list = append(idle.list, z)
}
