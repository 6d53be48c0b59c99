package diskcache

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	tallyName = "tally"
	blockSize = 4 << 10
	// minCost is the least that an entry is charged. It bounds the number of files,
	// since inodes have quotas too.
	minCost = 32 << 10
	// bucketOverhead is what the tally and an empty folder take.
	bucketOverhead = 3 * blockSize
	maxLockPause   = 500 * time.Millisecond
)

// cost returns the disk space of a file, with its entry in the folder.
func cost(size int64) int64 {
	const nameSize = 256
	return max((size+blockSize-1)/blockSize*blockSize+nameSize, minCost)
}

// A bucket is a folder of entries. Its tally file holds the bytes in use, and may
// overestimate them but never underestimates them.
type bucket struct {
	dir   string
	limit int64

	mu     sync.Mutex // orders this process's writers, also where the filesystem has no locks
	gaveUp bool       // the last attempt to lock the tally failed
}

// add makes room for an entry, and calls write to create it. It drops the entry without
// an error if that is too large or the bucket stays locked.
func (b *bucket) add(cost int64, write func() error) error {
	if bucketOverhead+cost > b.limit {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	tally, err := os.OpenFile(filepath.Join(b.dir, tallyName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer tally.Close()
	if !b.lock(tally) {
		return nil
	}
	used := readTally(tally)
	if used > b.limit-cost {
		// Freeing an eighth at once spreads the cost of listing over many entries.
		if used, err = b.evict(min(b.limit-cost, b.limit/8*7)); err != nil {
			return err
		}
	}
	// The tally comes first, so that a kill leaves it too high rather than too low.
	if err := writeTally(tally, used+cost); err != nil {
		return err
	}
	return write()
}

// lock locks the tally against other processes, and reports whether this one may write.
// The holder of the lock may be suspended, so lock gives up after about a second, and
// after that does not wait at all until it has succeeded again.
func (b *bucket) lock(tally *os.File) bool {
	for pause := 100 * time.Microsecond; ; pause *= 2 {
		// Any other failure means that there are no locks, as on some Lustre mounts.
		busy := errors.Is(unix.Flock(int(tally.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
		if !busy || b.gaveUp || pause > maxLockPause {
			b.gaveUp = busy
			return !busy
		}
		time.Sleep(pause)
	}
}

// readTally returns the bytes in use. For a missing or damaged tally it reports a full
// bucket, which makes add count the entries again.
func readTally(file *os.File) int64 {
	var text [16]byte
	_, err := file.ReadAt(text[:], 0)
	used, complement := binary.LittleEndian.Uint64(text[:]), binary.LittleEndian.Uint64(text[8:])
	if err != nil || used != ^complement || used > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(used)
}

func writeTally(file *os.File, used int64) error {
	text := binary.LittleEndian.AppendUint64(nil, uint64(used))
	_, err := file.WriteAt(binary.LittleEndian.AppendUint64(text, ^uint64(used)), 0)
	return err
}

// evict removes the oldest entries until the bucket uses at most target bytes, and
// returns how many it uses then.
func (b *bucket) evict(target int64) (used int64, err error) {
	listed, err := os.ReadDir(b.dir)
	if err != nil {
		return 0, err
	}
	var entries []fs.FileInfo
	used = bucketOverhead
	for _, entry := range listed {
		if info, err := entry.Info(); err == nil && entry.Name() != tallyName {
			entries, used = append(entries, info), used+cost(info.Size())
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for ; used > target && len(entries) > 0; entries = entries[1:] {
		if err := os.Remove(filepath.Join(b.dir, entries[0].Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		used -= cost(entries[0].Size())
	}
	return used, nil
}
