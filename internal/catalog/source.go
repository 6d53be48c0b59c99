package catalog

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/source/zip"
)

// A Source is one SOURCE of a command line.
type Source struct {
	Name string
	// Path is absolute.
	Path string
	// Kind is set once the source is recognised.
	Kind string
	// Files is set by [Connect].
	Files *source.Source

	named bool // the user has chosen the name
}

// ParseSource reads an argument that is PATH or NAME=PATH.
func ParseSource(arg string) Source {
	name, path, named := strings.Cut(arg, "=")
	if _, err := os.Lstat(arg); err == nil || !named || name == "" || strings.Contains(name, "/") {
		name, path, named = "", arg, false
	}
	if absolute, err := filepath.Abs(path); err == nil && path != "" {
		path = absolute
	}
	if !named {
		return Source{Name: defaultName(path), Path: path}
	}
	return Source{Name: filename.Of(name), Path: path, named: true}
}

// defaultName is a location's base name without .zip, and then without its extension.
func defaultName(location string) string {
	name := zip.TrimExtension(path.Base(location))
	if stem := strings.TrimSuffix(name, path.Ext(name)); stem != "" {
		name = stem
	}
	return filename.Of(name)
}

// Connect gives each source its storage, which serves any number of trees until
// ctx is done. The sources share the cache, and the process's descriptors.
func Connect(ctx context.Context, sources []Source, c *cache.Cache) {
	descriptors := local.DescriptorShare(len(sources))
	for i, s := range sources {
		sources[i].Files = source.New(ctx, local.New(s.Path, descriptors), c)
	}
}

// DefaultIndexDir returns where indexes are saved, or "" if the user has no such place.
func DefaultIndexDir() string {
	dir := os.Getenv("SHARDFS_CACHE_DIR")
	if dir == "" {
		userDir, err := os.UserCacheDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(userDir, "shardfs")
	}
	absolute, _ := filepath.Abs(dir) // empty on failure
	return absolute
}
