package httpfs

import (
	"fmt"
	"io"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A servedTree is a root and the cached versions of its paths. They are cached because every
// pinned request needs one.
type servedTree struct {
	root  views.Dir
	cache *cache.Cache
	owner cache.Owner
}

func (t *servedTree) version(path string) (string, error) {
	key := cache.Key{Owner: t.owner, Part: int64(xxhash.Sum64String(path))}
	return cache.Value(t.cache, key, func() (string, int, error) {
		version, err := tree.Version(t.root, path)
		text := fmt.Sprintf("%016x", version)
		return text, len(text), err
	})
}

func (t *servedTree) sendVersion(w *response, path string) error {
	version, err := t.version(path)
	if err == nil {
		_, err = io.WriteString(w, version)
	}
	return err
}

// checkPins returns [source.ErrStale] unless, for each pin VERSION/PATH, PATH has that
// version in this tree.
func (t *servedTree) checkPins(pins []string) error {
	for _, pin := range pins {
		want, path, _ := strings.Cut(pin, "/")
		got, err := t.version("/" + path)
		if err != nil {
			return err
		}
		if got != want {
			return source.Stale("/" + path)
		}
	}
	return nil
}
