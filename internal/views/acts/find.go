package acts

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// maxFolders limits the folders that a search visits, even after it has found a
// shard.
const maxFolders = 1_000_000

// belowModel is the least depth of a shard below its model's folder: one level for
// the dataset and one for the distribution.
const belowModel = 2

// contents are the folders of interest below a cache, or below a part of one.
type contents struct {
	shards []*survey.Folder
	unread []unreadFolder
	// stubs have no subfolders, and are empty or hold only a part of a shard.
	stubs []*survey.Folder
	// tooDeep have folders in them that were not searched.
	tooDeep []*survey.Folder
}

// An unreadFolder may hold shards.
type unreadFolder struct {
	*survey.Folder
	err error
}

// isShard reports whether a folder that has been read is a shard, complete or not.
func isShard(f *survey.Folder) bool {
	return f.Has(actsName) || f.Has(metaName) && f.Has(labelsName) && f.Has(idsName)
}

// isStub reports whether a folder may be the start of an unfinished copy of shards.
// A file that is still being copied has a hidden name, or an extra suffix.
func isStub(f *survey.Folder) bool {
	isOfShard := func(e source.Entry) bool {
		return slices.ContainsFunc([]string{actsName, labelsName, idsName, metaName}, func(name string) bool { return strings.HasPrefix(e.Name, name) })
	}
	return len(f.Subfolders()) == 0 && (source.OnlyLitter(f.Entries()) || slices.ContainsFunc(f.Entries(), isOfShard))
}

// search finds the shards at or below from, which lies in the cache top. budget,
// unless nil, limits the search until it has found the first shard.
func search(top, from *survey.Folder, budget *survey.Budget) (c contents, err error) {
	visited := 0
	from.Walk(func(f *survey.Folder, unread error) survey.Step {
		depth := f.Depth - top.Depth
		visited++
		switch {
		case len(c.shards) == 0 && budget != nil && !budget.Allows(f):
			return survey.SkipLevel
		case visited > maxFolders:
			err = fmt.Errorf("%s: has over %d folders, the limit for an activation cache", top, maxFolders)
			return survey.Stop
		case unread != nil && (f == top || !isShard(f.Parent)): // a shard reports its own files
			c.unread = append(c.unread, unreadFolder{f, unread})
		case unread == nil && depth >= belowModel && isShard(f):
			c.shards = append(c.shards, f)
		case unread == nil && f != top && isStub(f) && !isShard(f.Parent) && !f.IsLinkToAncestor():
			c.stubs = append(c.stubs, f)
		}
		if depth < survey.MaxDepth {
			return survey.Descend
		}
		if unread == nil && len(f.Subfolders()) > 0 {
			c.tooDeep = append(c.tooDeep, f)
		}
		return survey.Skip
	})
	return c, err
}

// Find returns the cache or the model's folder at or below top, if there is one.
func Find(top *survey.Folder) ([]*survey.Folder, error) {
	var budget survey.Budget
	c, err := search(top, top, &budget)
	if err == nil && budget.Exceeded && len(c.shards) > 0 { // rootOf needs all shards
		c, err = search(top, top, nil)
	}
	if err != nil {
		return nil, err
	}
	var doubt error
	for _, f := range c.unread {
		doubt = survey.Worse(doubt, &survey.UnreadError{Cause: f.err})
	}
	if len(c.shards) == 0 {
		return nil, doubt
	}
	root, err := rootOf(top, c.shards)
	if err != nil {
		return nil, err
	}
	root.MarkRecognised()
	return []*survey.Folder{root}, doubt
}

// rootOf returns the folder that the shards' model keys are relative to. A key may
// contain slashes, so that follows from a shard's meta.json and not from its depth.
// If some shard lies outside that folder, rootOf returns top.
func rootOf(top *survey.Folder, shards []*survey.Folder) (*survey.Folder, error) {
	for _, shard := range shards {
		k, ok, err := readKeys(shard)
		if err != nil {
			return nil, err
		}
		if !ok {
			continue
		}
		names := shard.Below(top)
		above, ok := cutKey(names[:len(names)-k.depthInModel(names)], k.Model)
		if !ok {
			return top, nil
		}
		root := shard.Ancestor(top, len(above))
		if slices.ContainsFunc(shards, func(f *survey.Folder) bool { return !f.IsBelow(root) }) {
			return top, nil
		}
		return root, nil
	}
	return top, nil
}

// isOneModel reports whether top is a model's folder, rather than a cache. It is,
// unless some shard's path has room for a model's key before its dataset and its
// distribution.
func isOneModel(top *survey.Folder, shards []*survey.Folder) (bool, error) {
	anyKnown, anyDeep := false, false
	for _, shard := range shards {
		names := shard.Below(top)
		k, ok, err := readKeys(shard)
		if err != nil {
			return false, err
		}
		isNamedAfterIt := path.Base(k.Model) == top.Name && names[0] != top.Name
		if ok && k.depthInModel(names) < len(names) && !isNamedAfterIt {
			return false, nil
		}
		anyKnown, anyDeep = anyKnown || ok, anyDeep || len(names) > belowModel
	}
	return anyKnown || !anyDeep, nil
}
