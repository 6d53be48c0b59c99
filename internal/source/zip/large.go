package zip

import (
	"archive/zip"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
)

// A largeEntry holds the state that the reads of an entry of several pages share.
type largeEntry struct {
	mu    sync.Mutex  // guards all below, and is held while the entry is inflated or checked
	owner cache.Owner // of its pages and checkpoints; 0 until it is inflated
	data  int64       // where the data starts, or 0 until the header has been read
	sum   checksum

	// damage is set from when the entry proves damaged until it passes a check.
	damage  error
	retryAt time.Time
}

const (
	// maxCheckedSize is the size up to which a deflated entry always passes its CRC
	// before any of it is served.
	maxCheckedSize = 16 << 20
	// checkStep is how much of a stored entry its check reads at once.
	checkStep = 1 << 20

	// Damage may have happened in transit, so a damaged entry is checked again after a
	// pause. The pause is several times as long as the failed read took, so that most
	// reads of an entry that is really damaged fail at once.
	minPause, pauseFactor = time.Second, 4
)

// readStored reads the ranges of a large stored entry, and nothing around them.
func (o object) readStored(ranges []source.Range) error {
	inZip := make([]source.Range, len(ranges))
	err := o.ifSound(func() error {
		for i, r := range ranges {
			inZip[i] = source.Range{Offset: o.large.data + r.Offset, Data: r.Data}
		}
		return nil
	})
	if err == nil {
		err = o.archive.file.ReadRanges(inZip)
	}
	if err != nil {
		return err
	}
	return o.ifSound(func() (err error) {
		for i := 0; i < len(ranges) && err == nil; i++ {
			err = o.addToSum(ranges[i].Offset, ranges[i].Data)
		}
		return err
	})
}

// ifSound calls read under the entry's lock, unless the entry is known to be damaged or
// fails a check that is due. If read finds damage, ifSound records it.
func (o object) ifSound(read func() error) error {
	l := o.large
	l.mu.Lock()
	defer l.mu.Unlock()
	began := time.Now()
	if l.damage != nil && began.Before(l.retryAt) {
		return l.damage
	}
	err := o.prepare()
	// On a server, a first failure may be one bad response, and a header is cheap to
	// fetch again. Neither needs a pause before the next try.
	retryAtOnce := o.archive.cache.Work.IsRemote() && (l.damage == nil || err != nil)
	isDue := o.archive.checksFirst.Load() || l.damage != nil || o.method != zip.Store && o.size <= maxCheckedSize
	if err == nil && isDue && !l.sum.isComplete() {
		err = o.checkWhole()
	}
	if err == nil {
		l.damage = nil
		err = read()
	}
	if errors.Is(err, source.ErrUnreadable) {
		l.damage, l.retryAt = err, time.Time{}
		if !retryAtOnce {
			l.retryAt = time.Now().Add(max(minPause, pauseFactor*time.Since(began)))
		}
		o.startOver()
		o.forgetPacked(0, o.packedSize) // before unlocking, or the next reader would get the same bad bytes
	}
	return err
}

// The methods below need the lock of the large entry.

// startOver drops all that has been read of the entry.
func (o object) startOver() {
	l := o.large
	checkpoints.forget(l.owner)
	l.owner, l.data, l.sum = 0, 0, checksum{size: o.size}
}

// prepare sets up what the first read needs.
func (o object) prepare() (err error) {
	l := o.large
	if l.owner == 0 && o.method != zip.Store {
		l.owner = cache.NewOwner()
		runtime.AddCleanup(l, checkpoints.forget, l.owner) // for when a refresh drops the archive
	}
	if l.data != 0 {
		return nil
	}
	var header [headerSize]byte
	_, err = o.archive.file.ReadAt(header[:], o.header)
	if err == nil {
		l.data, err = o.dataAfter(header[:])
	}
	return err
}

// addToSum adds data to the entry's checksum. It fails if that is now complete and wrong.
func (o object) addToSum(off int64, data []byte) error {
	sum := &o.large.sum
	sum.add(off, data)
	if sum.isComplete() && sum.value != o.crc {
		return errChecksum
	}
	return nil
}

// checkWhole reads all of the entry, so that its sum is complete.
func (o object) checkWhole() error {
	if o.method != zip.Store {
		_, err := o.inflateTo(o.size)
		return err
	}
	scratch, err := o.archive.cache.Scratch(checkStep)
	if err != nil {
		return err
	}
	defer scratch.Release()
	o.large.sum = checksum{size: o.size} // start afresh, since a sum with maxSpans spans might ignore a step
	for off := int64(0); off < o.size && err == nil; off += checkStep {
		data := scratch.Bytes()[:min(checkStep, o.size-off)]
		_, err = o.archive.file.ReadAt(data, o.large.data+off)
		if err == nil {
			err = o.addToSum(off, data)
		}
	}
	return err
}
