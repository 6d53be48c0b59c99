package catalog

import (
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// VersionedRoot returns the root for a server. If each source is a single file and
// no list of ids selects from them, the sources' stats alone give the [tree.Version]
// of every path, so that nothing has to be indexed for it.
func (c *Catalog) VersionedRoot() views.Dir {
	if len(c.opts.Query.IDs)+len(c.opts.Query.ExcludeIDs) > 0 {
		return c.Root
	}
	inputs := source.Shape(c.opts, c.opts.Query)
	for _, s := range c.Sources {
		info, err := s.Files.Root().Stat()
		if err != nil || info.IsDir { // a web server may fail the stat of a folder
			return c.Root
		}
		inputs = inputs.And(info.Inputs())
	}
	return tree.WithVersion(c.Root, inputs.Portable())
}

// SettleWholeSeconds makes connected sources wait for a local file that was written in the
// current second. [tree.Version] has only sizes and whole seconds, so it would not show
// another write in that second.
func SettleWholeSeconds(sources []Source) {
	for _, s := range sources {
		if backend, ok := s.Files.Backend().(*local.Backend); ok {
			backend.WholeSeconds = true
		}
	}
}
