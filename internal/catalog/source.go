package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/source/zip"
	"github.com/shardfs/shardfs/internal/tree"
)

// A Source is one SOURCE of a command line.
type Source struct {
	Name string
	// Path is absolute, or a URL without its credentials.
	Path string
	// Kind is set once the source is recognised.
	Kind string
	// Facts describe a recognised source as a whole, for `shardfs info`.
	Facts []tree.Fact
	// Files is set by [Connect].
	Files *source.Source

	// Connection is set with Files if the source is remote.
	Connection *remote.Connection

	named  bool   // the user has chosen the name
	prefix string // the NAME of NAME/=PATH
	label  string // NAME= as it was typed, or empty
	url    string // as it was typed, with its credentials; empty for a local source
}

// ParseSource reads an argument that is PATH, NAME=PATH or NAME/=PATH, where PATH may be a URL.
func ParseSource(arg string) Source {
	typed, path, named := strings.Cut(arg, "=")
	name, isPrefix := strings.CutSuffix(typed, "/")
	if _, err := os.Lstat(arg); err == nil || !named || name == "" || strings.Contains(name, "/") || isCutPassword(name, path) {
		name, path, named = "", arg, false
	}
	s, base := Source{Name: filename.Of(name), Path: path, named: named}, path
	if IsURL(path) {
		at := parseURL(path)
		s.url, s.Path, base = path, at.location, at.base
	} else if absolute, err := ospath.Abs(path); err == nil && path != "" {
		s.Path, base = absolute, absolute
	}
	if named {
		s.label = typed + "="
	} else {
		s.Name = defaultName(base)
	}
	if named && isPrefix {
		s.prefix = name
	}
	return s
}

// Argument returns the source as PATH or NAME=PATH, without credentials.
func (s Source) Argument() string { return s.label + s.Path }

// datasetName returns the name of the top dataset, for a format that stores no such
// name.
func (s Source) datasetName(top *survey.Folder) string {
	if s.prefix != "" {
		return defaultName(top.String())
	}
	return s.Name
}

// isCutPassword reports whether an argument that looks like NAME=PATH is really a
// mistyped URL with an = in its password.
func isCutPassword(name, path string) bool {
	if !strings.Contains(name, ":") || !strings.Contains(path, "@") || IsURL(path) {
		return false
	}
	_, err := os.Lstat(path)
	return err != nil
}

// IsRemote reports whether the source is a URL.
func (s Source) IsRemote() bool { return s.url != "" }

// Identity is equal for two sources only if they are the same. Unlike Path, it
// tells apart URLs that differ in their queries, but it does not show those.
func (s Source) Identity() string {
	if !s.IsRemote() || !strings.ContainsAny(s.url, "?@") {
		return s.Path
	}
	return fmt.Sprintf("%s (%.4x)", s.Path, sha256.Sum256([]byte(s.url)))
}

// defaultName is a location's base name without .zip, and then without its extension.
func defaultName(location string) string {
	name := zip.TrimExtension(path.Base(location))
	if stem := strings.TrimSuffix(name, path.Ext(name)); stem != "" {
		name = stem
	}
	return filename.Of(name)
}

// Connect sets the Files of each source, which can serve any number of trees until
// ctx is done. The sources share the cache and the process's file descriptors.
// Connect sends no request.
func Connect(ctx context.Context, sources []Source, c *cache.Cache, opts RemoteOptions) error {
	descriptors := local.DescriptorShare(len(sources))
	disk := sync.OnceValue(func() *diskcache.Cache { return diskcache.Open(opts.CacheDir, opts.DiskCacheSize, opts.Log) })
	for i := range sources {
		s := &sources[i]
		if !s.IsRemote() {
			s.Files = source.New(ctx, local.New(s.Path, descriptors), c)
			continue
		}
		s.Connection = remote.Connect(fetch.New(fetch.Options{Timeout: opts.StallTimeout, Log: opts.Log, Dial: opts.Dial}), c, disk())
		current, err := parseURL(s.url).dial(ctx, s.Connection)
		if err != nil {
			return fmt.Errorf("%s: %w", s.Path, err)
		}
		s.Files = source.New(ctx, remote.NewBackend(s.Connection, current), c)
	}
	return nil
}

// Local returns the source at a local path, with its storage.
func Local(ctx context.Context, path string, c *cache.Cache) Source {
	return Source{Name: defaultName(path), Path: path, Files: source.New(ctx, local.New(path, local.DescriptorShare(1)), c)}
}

// DefaultCacheDir returns where indexes and fetched data are saved, or "" if the user has no such place.
func DefaultCacheDir() string {
	dir := os.Getenv("SHARDFS_CACHE_DIR")
	if dir == "" {
		userDir, err := os.UserCacheDir()
		if err != nil {
			return ""
		}
		dir = userDir + "/shardfs"
	}
	absolute, _ := ospath.Abs(dir) // empty on failure
	return absolute
}
