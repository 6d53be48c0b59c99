package arrays

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/zarrv3"
)

// maxSnapshotFiles takes 4 MiB, and some ten seconds on a network filesystem.
const maxSnapshotFiles = 1 << 18

// A snapshot is a [zarrv3.Store] of an array's files as they were at one time.
// Chunks are files of their own, which are opened long after the array is, so
// only a record of them all can keep old and new ones apart.
type snapshot struct {
	folderStore
	stamps []stamp // sorted
	// newest includes the folders, whose times move when a chunk is removed.
	newest time.Time
	size   int64

	// A partial snapshot has met its limit. Files that it lacks are held
	// against the time when it was taken.
	partial bool
	taken   time.Time
}

// A stamp is the hashes of a file's key and of its version.
type stamp struct{ key, version uint64 }

// unreadable is the version of a file that is listed but has no status, such as
// a link to content that git-annex has not fetched. It must not pass for absent.
const unreadable = 0

var seed = maphash.MakeSeed()

func hashVersion(id source.Identity) uint64 {
	id.Changed = 0 // chmod and link change no bytes
	return maphash.Comparable(seed, id)
}

// takeSnapshot stats up to limit files and folders, those nearest the top first.
func takeSnapshot(store folderStore, limit int) (*snapshot, error) {
	s, keys := &snapshot{folderStore: store, taken: time.Now()}, []string{"."}
	// A key has a part for each axis at most, after the "c" and below the top.
	for depth := 0; len(keys) > 0 && depth <= array.MaxAxes+1; depth++ {
		limit -= len(keys)
		folders, err := s.record(keys)
		if err == nil {
			keys, err = s.list(folders, limit)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s.stamps, func(a, b stamp) int { return cmp.Compare(a.key, b.key) })
	return s, nil
}

// record stats keys, and returns those that are folders.
func (s *snapshot) record(keys []string) (folders []string, err error) {
	infos, found := make([]source.Info, len(keys)), make([]bool, len(keys))
	err = parallel.For(len(keys), parallel.IO, func(i int) error {
		var err error
		infos[i], err = s.files.Stat(s.path(keys[i]))
		found[i] = err == nil
		return nil
	})
	for i, info := range infos {
		if !found[i] { // left for the read that needs it to report
			s.stamps = append(s.stamps, stamp{maphash.String(seed, keys[i]), unreadable})
			continue
		}
		if s.newest = tree.Newest(s.newest, info.ModTime()); info.IsDir {
			folders = append(folders, keys[i])
			continue
		}
		s.size += info.Size
		s.stamps = append(s.stamps, stamp{maphash.String(seed, keys[i]), hashVersion(info.Identity)})
	}
	return folders, err
}

// list returns up to limit keys from folders.
func (s *snapshot) list(folders []string, limit int) (keys []string, err error) {
	for batch := range slices.Chunk(folders, parallel.IO) {
		listings := make([][]source.Entry, len(batch))
		err := parallel.For(len(batch), parallel.IO, func(i int) (err error) {
			listings[i], err = s.files.List(s.path(batch[i]))
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, entries := range listings {
			for _, entry := range entries {
				if len(keys) >= limit {
					s.partial = true
					return keys, nil
				}
				if entry.Name == ".zarray" || !strings.HasPrefix(entry.Name, ".") { // .zattrs is no part of the array
					keys = append(keys, path.Join(batch[i], entry.Name))
				}
			}
		}
	}
	return keys, nil
}

// Open implements [zarrv3.Store]. It refuses a file that has changed, gone or
// come since the snapshot.
func (s *snapshot) Open(key string) (zarrv3.Object, error) {
	file, err := s.files.Open(s.path(key))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	i, recorded := slices.BinarySearchFunc(s.stamps, maphash.String(seed, key), func(s stamp, key uint64) int { return cmp.Compare(s.key, key) })
	var unchanged bool
	switch {
	case recorded && file == nil && s.stamps[i].version == unreadable:
		return nil, fmt.Errorf("%s: is a link to a file that is missing", s.path(key))
	case recorded:
		unchanged = file != nil && hashVersion(file.Identity()) == s.stamps[i].version
	case !s.partial:
		unchanged = file == nil
	case file != nil:
		unchanged = file.Identity().Changed <= s.taken.UnixNano()
	default:
		unchanged = s.wasAbsent(key)
	}
	switch {
	case !unchanged:
		return nil, source.Stale(s.path(key))
	case file == nil:
		return nil, err
	default:
		return file, nil
	}
}

// wasAbsent reports whether the nearest folder above a missing key is older
// than the snapshot.
func (s *snapshot) wasAbsent(key string) bool {
	for key != "." {
		key = path.Dir(key)
		if info, err := s.files.Stat(s.path(key)); err == nil {
			return info.Changed <= s.taken.UnixNano()
		}
	}
	return false
}
