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

// A List is the file of one name in each of a series of folders, such as the
// calculations of a dataset or the batches of an epoch.
type List struct {
	Cache *cache.Cache
	Len   int64
	// Preparation returns that of the file at a position.
	Preparation func(position int64) (Preparation, error)
	// IsEpoch says that the list is made to be read to its end. It is then read
	// ahead of from its first file on, and by more than one file.
	IsEpoch bool
}

// A Lookahead prepares the files of one List that are about to be opened. The
// zero value is ready for concurrent use.
type Lookahead struct {
	mu   sync.Mutex
	pace pace
}

// A fileKey names the reservation on a file.
type fileKey struct {
	lookahead *Lookahead
	position  int64
}

// Opened starts to prepare a file that was just opened, and then those that its
// readers will open next. Their errors are left for the readers to meet.
func (l *Lookahead) Opened(list List, position int64, opened Preparation) {
	reserved, near := l.reserveNext(list, position, opened.Size)
	work := list.Cache.Work
	if work.IsRemote() && reserved != nil {
		work.Speculate(func() error { return l.each(list, reserved, func(p Preparation) error { return call(p.Download) }) })
	}
	work.Speculate(func() error {
		_ = call(opened.Decode) // the next files may be sound even so
		return l.each(list, near, func(p Preparation) error { return call(p.Decode) })
	})
}

// reserveNext notes an open, and reserves room for the next files, which it takes to
// be of the same size. It returns the new reservations, and the files to decode now.
func (l *Lookahead) reserveNext(list List, position, size int64) (reserved, near []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := list.Cache.Ahead
	stride, expected := l.pace.step(position)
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
		// The further files leave room for the next one of another list.
		hasRoom := distance == 0 || account.Room(ahead.Decoded) >= 2*size
		isNew := hasRoom && !l.pace.justOpened(position) && account.Reserve(fileKey{l, position}, size, distance)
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

// each takes a step for all files at once whose reservations stand at their true size.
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
