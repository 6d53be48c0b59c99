package zip

import (
	"errors"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec/inflate"
)

// keptPages is how many pages before a wanted one are cached while inflating up to it,
// since parallel readers ask for neighbours in any order. It covers a whole entry of
// maxCheckedSize, so the check and the reads of such an entry inflate it only once.
const keptPages = maxCheckedSize / pageSize

func (o object) inflatedPage(number int64) (page *cache.Entry, err error) {
	start := number * pageSize
	err = o.ifSound(func() (err error) {
		page, err = o.archive.cache.Bytes(o.pageKey(start), int(min(pageSize, o.size-start)), func(page []byte) error {
			from, err := o.inflateTo(start)
			if err != nil {
				return err
			}
			next, err := o.inflatePage(page, from)
			if err == nil && next.Offset() < o.size {
				checkpoints.pause(o.large.owner, from, next)
			}
			return err
		})
		return err
	})
	return page, err
}

// inflate fills dst with what follows a point in the packed data.
func (o object) inflate(dst []byte, from *inflate.Point, packed *io.SectionReader) (*inflate.Point, error) {
	next, err := from.Decode(dst, packed, o.archive.cache)
	if errors.Is(err, inflate.ErrDamaged) {
		return nil, errDamaged
	}
	return next, err
}

// The methods below need the lock of the large entry.

func (o object) pageKey(start int64) cache.Key {
	return cache.Key{Owner: o.large.owner, Part: start / pageSize}
}

// inflateTo returns the decoder's state at end, which is the start of a page or the end
// of the entry. It decodes from the nearest checkpoint.
func (o object) inflateTo(end int64) (*inflate.Point, error) {
	at := checkpoints.before(o.large.owner, end)
	if at == nil {
		at = deflateMethods[o.method].format.Start()
	}
	if at.Offset() == end && end > 0 {
		return at, nil
	}
	// Announce the first bytes, since remote readahead starts only after some sequential reading.
	o.archive.file.Announce(o.large.data+at.InputOffset(), min(minSpacing, o.packedSize-at.InputOffset()))
	scratch, err := o.archive.cache.Scratch(pageSize)
	if err != nil {
		return nil, err
	}
	defer scratch.Release()
	for err == nil && at.Offset() < end {
		start := at.Offset()
		data := scratch.Bytes()[:min(pageSize, end-start)]
		at, err = o.inflatePage(data, at)
		if err == nil && end-start <= keptPages*pageSize {
			err = o.keep(start, data)
		}
	}
	return at, err
}

func (o object) keep(start int64, data []byte) error {
	page, err := o.archive.cache.Bytes(o.pageKey(start), len(data), func(page []byte) error { copy(page, data); return nil })
	if err == nil {
		page.Release()
	}
	return err
}

func (o object) inflatePage(page []byte, from *inflate.Point) (*inflate.Point, error) {
	next, err := o.inflate(page, from, io.NewSectionReader(o.archive.file, o.large.data, o.packedSize))
	if err != nil {
		return nil, err
	}
	if next.Offset()%minSpacing == 0 && next.Offset() < o.size {
		checkpoints.add(o.large.owner, o.size, next)
	}
	return next, o.addToSum(from.Offset(), page)
}
