// Package source is the only way to the files that shardfs serves from. It
// keeps open descriptors under a cap, counts operations, and notices when a
// file changes under a reader.
package source

import (
	"log/slog"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// An Env holds what all views of one process share.
type Env struct {
	Files *Pool
	Cache *cache.Cache
	// Log takes what a view leaves out of the tree: at Warn level if it is
	// unsupported or still being written, at Error level if it is damaged.
	// An error that is returned is not also logged.
	Log *slog.Logger
}

// NewEnv returns an Env whose cache holds cacheSize bytes.
func NewEnv(cacheSize int64, log *slog.Logger) *Env {
	return &Env{Files: NewPool(), Cache: cache.New(cacheSize), Log: log}
}
