package zarrv3

import (
	"sync"

	"github.com/shardfs/shardfs/internal/source"
)

// maxVersions keeps an Array small. It is far above the shards of most arrays.
const maxVersions = 4096

// A version tells an object from its replacement. It is zero if there is none.
type version struct{ size, modified int64 }

// versions remembers the objects that an array has opened. The cache may keep
// a shard's index or blocks longer than the object, and they must never be
// joined with those of a new one.
type versions struct {
	mu   sync.Mutex
	seen map[int64]version
}

// check refuses an object that was another when it was last opened.
func (v *versions) check(number int64, found version, name string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	before, seen := v.seen[number]
	if seen && before != found {
		return source.Stale(name)
	}
	if v.seen == nil {
		v.seen = make(map[int64]version)
	}
	if len(v.seen) < maxVersions {
		v.seen[number] = found
	}
	return nil
}
