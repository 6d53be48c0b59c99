package readahead

import (
	"sync"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// A reader's next files are decoded up to aheadPerCore bytes for each core,
	// and up to maxDepth files. More would only keep more pages in use.
	aheadPerCore = 4 << 20
	maxDepth     = 8
	// remoteDepth files are downloaded ahead, which hides the latency of a server.
	remoteDepth = 32
)

// A Preparation puts into the cache what the reader of a file needs first. Either
// step may be nil.
type Preparation struct {
	Size int64 // about how much of the cache it takes
	// Download only starts the requests that Decode will wait for.
	Download, Decode func() error
}

// A List is the files with the same name in a series of folders, such as the calculations of
// a dataset or the batches of an epoch.
type List struct {
	Cache *cache.Cache
	Len   int64
	// Preparation returns the Preparation of the file at a position.
	Preparation func(position int64) (Preparation, error)
	// IsEpoch is true if the list is meant to be read to its end. Readahead then starts as soon
	// as the first file is opened, and goes several files ahead.
	IsEpoch bool
}

// A Lookahead prepares the files of one List that are about to be opened. The
// zero value is ready for concurrent use.
type Lookahead struct {
	mu      sync.Mutex
	strides strideDetector
}

// A fileKey is the key of a file's reservation in the [ahead.Account].
type fileKey struct {
	lookahead *Lookahead
	position  int64
}

// Opened records that the file at position was opened. In the background it prepares that
// file, and then the files that are predicted to be opened next. Errors are dropped, since a
// read of the file will report them.
func (l *Lookahead) Opened(list List, position int64, opened Preparation) {
	reserved, near := l.reserveNext(list, position, opened.Size)
	work := list.Cache.Work
	if work.IsRemote() && reserved != nil {
		work.Speculate(func() error { return l.each(list, reserved, func(p Preparation) error { return call(p.Download) }) })
	}
	work.Speculate(func() error {
		_ = call(opened.Decode) // a failure here must not stop the next files
		return l.each(list, near, func(p Preparation) error { return call(p.Decode) })
	})
}

// reserveNext records an open, and reserves room for the predicted next files, assuming that
// they have the same size. It returns the positions that it newly reserved, and those to
// decode now.
func (l *Lookahead) reserveNext(list List, position, size int64) (reserved, near []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := list.Cache.Ahead
	stride, expected := l.strides.step(position)
	wasReserved := account.Arrive(fileKey{l, position})
	if !wasReserved && !expected && (position > 0 || !list.IsEpoch) {
		return nil, nil
	}
	nearDepth, depth := list.depths(size)
	for distance := range depth {
		position += stride
		if position >= list.Len {
			break
		}
		// Go beyond the next file only if that leaves room for the next file of another list.
		hasRoom := distance == 0 || account.Room(ahead.Decoded) >= 2*size
		isNew := hasRoom && !l.strides.justOpened(position) && account.Reserve(fileKey{l, position}, size, distance)
		if isNew {
			reserved = append(reserved, position)
		}
		// A file that was only downloaded is decoded as it comes near.
		if isNew && distance < nearDepth || distance == nearDepth-1 && depth > nearDepth {
			near = append(near, position)
		}
	}
	return reserved, near
}

// depths returns how many files of a size to keep decoded for a reader, and how
// many to keep at least downloaded.
func (list List) depths(size int64) (decoded, downloaded int64) {
	if !list.IsEpoch {
		return 1, 1
	}
	decoded = min(max(int64(parallel.Cores)*aheadPerCore/max(size, 1), 1), maxDepth)
	if list.Cache.Work.IsRemote() {
		return decoded, remoteDepth
	}
	return decoded, decoded
}

// each runs step for the files at all positions, in parallel. It first corrects each
// reservation to the file's true size, and skips the file if the reservation has ended or no
// longer fits.
func (l *Lookahead) each(list List, positions []int64, step func(Preparation) error) error {
	return parallel.For(len(positions), len(positions), func(i int) error {
		p, err := list.Preparation(positions[i])
		if err == nil && list.Cache.Ahead.Resize(fileKey{l, positions[i]}, p.Size) {
			_ = step(p) // one file's failure must not stop the others
		}
		return nil
	})
}

func call(step func() error) error {
	if step == nil {
		return nil
	}
	return step()
}
