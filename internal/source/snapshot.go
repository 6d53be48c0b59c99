package source

import (
	"errors"
	"hash/maphash"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// A Snapshot records the versions of a set of files, by key. When data is spread over
// many files that are opened at different times, it keeps a reader from mixing old and
// new files. The zero Snapshot is empty. It is safe for concurrent use.
type Snapshot struct {
	mu       sync.Mutex
	versions map[uint64]Version // by the hash of the key
}

var keySeed = maphash.MakeSeed()

// Check returns [ErrStale] if the snapshot has another version for a key. It reports
// whether the key was known. It records an unknown key, unless it already holds limit
// keys.
func (s *Snapshot) Check(key string, found Version, limit int) (known bool, err error) {
	hash := maphash.String(keySeed, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if before, ok := s.versions[hash]; ok {
		return true, before.Check(found)
	}
	if s.versions == nil {
		s.versions = make(map[uint64]Version)
	}
	if len(s.versions) < limit {
		s.versions[hash] = found
	}
	return false, nil
}

// MaxSnapshotFiles is the usual limit of [TakeSnapshot]. Recording that many files takes
// about 30 MiB, and about ten seconds on a network filesystem.
const MaxSnapshotFiles = 1 << 18

// maxSnapshotDepth allows for the nested chunk keys of an array with 32 axes. It also
// ends a cycle of links.
const maxSnapshotDepth = 33

// A FolderSnapshot is a Snapshot of all files below a folder at one moment.
type FolderSnapshot struct {
	// Inputs include the folders, whose times move when a file is removed.
	Inputs Inputs
	Size   int64
	// Partial means that not all files were recorded, because there are more than the
	// limit or the storage cannot list them. An unrecorded file counts as changed if it
	// was touched after the snapshot was taken.
	Partial bool
	// Keys are the paths below the folder of the files that were found, including dangling links.
	Keys []string

	dir   Path
	taken time.Time
	files Snapshot
}

// TakeSnapshot records up to limit files and folders below dir, breadth first. It skips
// names for which [IsLitter] is true, except .zarray. If dir is gone it returns
// [ErrStale], since an empty snapshot would make every file look absent.
func TakeSnapshot(dir Path, limit int) (*FolderSnapshot, error) {
	s := &FolderSnapshot{dir: dir, taken: time.Now()}
	info, err := dir.Stat()
	if errors.Is(err, fs.ErrNotExist) {
		err = Stale(dir.String())
	}
	if err != nil {
		return nil, err
	}
	level := []Entry{{Name: ".", Info: info, HasInfo: true}}
	for depth := 0; len(level) > 0 && depth <= maxSnapshotDepth; depth++ {
		limit -= len(level)
		folders, err := s.record(level)
		if err == nil {
			level, err = s.list(folders, limit)
		}
		if err != nil {
			return nil, err
		}
	}
	if s.Partial {
		s.Inputs = s.Inputs.Unsure()
	}
	return s, nil
}

// record adds entries to the snapshot, and returns the keys of the folders among them.
// The Name of each entry is its key.
func (s *FolderSnapshot) record(entries []Entry) (folders []string, err error) {
	err = parallel.For(len(entries), parallel.IO, func(i int) (err error) {
		e := &entries[i]
		e.Info, err = s.dir.StatEntry(*e)
		e.HasInfo = err == nil
		if !IsTemporary(err) {
			return nil // a dangling link fails only the read that needs it
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !e.IsDir {
			s.Keys = append(s.Keys, e.Name)
		}
		switch {
		case !e.HasInfo:
			continue
		case e.IsDir:
			folders = append(folders, e.Name)
		default:
			s.Size += e.Size
			_, _ = s.files.Check(e.Name, e.Version, MaxSnapshotFiles) // cannot fail, since each key is new
		}
		s.Inputs = s.Inputs.And(e.Inputs())
	}
	return folders, nil
}

// list returns up to limit entries of the folders, each with its key as its Name.
func (s *FolderSnapshot) list(folders []string, limit int) (level []Entry, err error) {
	for batch := range slices.Chunk(folders, parallel.IO) {
		listings, more := make([][]Entry, len(batch)), make([]bool, len(batch))
		err := parallel.For(len(batch), parallel.IO, func(i int) (err error) {
			listings[i], more[i], err = s.dir.Join(batch[i]).ListSome(max(limit-len(level), 0))
			return err
		})
		if err != nil {
			return nil, err
		}
		s.Partial = s.Partial || slices.Contains(more, true)
		for i, entries := range listings {
			for _, e := range entries {
				if len(level) >= limit {
					s.Partial = true
					return level, nil
				}
				if e.Name == ".zarray" || !IsLitter(e.Name) {
					e.Name = path.Join(batch[i], e.Name)
					level = append(level, e)
				}
			}
		}
	}
	return level, nil
}

// Open opens the file at a key below the folder. It returns [ErrStale] if the file was
// changed, removed or created since the snapshot was taken.
func (s *FolderSnapshot) Open(key string) (*File, error) {
	file, openErr := s.dir.Join(key).Open()
	var found Version
	if openErr == nil {
		found = file.info.Version
	} else if !errors.Is(openErr, fs.ErrNotExist) {
		return nil, openErr
	}
	known, err := s.files.Check(key, found, 0)
	if !known {
		err = s.checkUnrecorded(key, found)
	}
	switch {
	case errors.Is(err, ErrStale):
		return nil, Stale(s.dir.Join(key).String())
	case err != nil:
		return nil, err
	}
	return file, openErr
}

// checkUnrecorded checks a file that is not in the snapshot. It returns [ErrStale] if
// the file is known to have been created, changed or removed since.
func (s *FolderSnapshot) checkUnrecorded(key string, found Version) (err error) {
	if !s.Partial {
		return Version{}.Check(found)
	}
	// Removing a file changes its folder, so for an absent file check the nearest folder
	// that exists. That does not work on a server, whose folders have no versions.
	for found.IsZero() && key != "." && !s.dir.IsRemote() {
		key = path.Dir(key)
		if found, err = s.dir.Join(key).Version(); err != nil {
			return err
		}
	}
	if found.changedAfter(s.taken) {
		return ErrStale
	}
	return nil
}
