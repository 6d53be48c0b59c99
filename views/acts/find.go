package acts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// maxFolders is the limit on a cache in which a shard has been found.
const maxFolders = 1_000_000

// A shard lies at least this far below a model's folder, and one more below a cache.
const belowModel = 2

// contents are the folders of interest below a cache, or below a part of one.
type contents struct {
	shards []*survey.Folder
	unread []unreadFolder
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

// search finds the shards at or below from, which lies in the cache top. Until
// it has found one, it keeps to the budget, if there is any.
func search(top, from *survey.Folder, budget *survey.Budget) (c contents, err error) {
	visited := 0
	from.Walk(func(f *survey.Folder, unread error) survey.Step {
		depth := f.Depth - top.Depth
		switch visited++; {
		case len(c.shards) == 0 && budget != nil && !budget.Allows(f):
			return survey.SkipLevel
		case visited > maxFolders:
			err = fmt.Errorf("%s: has over %d folders, the limit for an activation cache", top, maxFolders)
			return survey.Stop
		case unread != nil && (f == top || !isShard(f.Parent)): // a shard reports its own files
			c.unread = append(c.unread, unreadFolder{f, unread})
		case unread == nil && depth >= belowModel && isShard(f):
			c.shards = append(c.shards, f)
		}
		if depth >= survey.MaxDepth {
			return survey.Skip
		}
		return survey.Descend
	})
	return c, err
}

// Find returns the cache or the model's folder at or below top, if there is one.
func Find(top *survey.Folder) ([]*survey.Folder, error) {
	var budget survey.Budget
	c, err := search(top, top, &budget)
	if err == nil && budget.Exceeded && len(c.shards) > 0 { // its root depends on all its shards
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
	root.Claim()
	return []*survey.Folder{root}, doubt
}

// rootOf returns the folder from which the shards' model keys count. A key may
// hold slashes, so the depth of a shard does not tell, but its meta.json does.
// Unless all shards are in the cache that it points to, top is taken as it is.
func rootOf(top *survey.Folder, shards []*survey.Folder) (*survey.Folder, error) {
	for _, shard := range shards {
		text, _, err := shard.Join(metaName).ReadFile(maxMetaSize)
		if source.IsTemporary(err) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		var meta struct{ Model string }
		if err != nil || json.Unmarshal(pyjson.Strict(text), &meta) != nil {
			continue // opening the shard will report it
		}
		root := shard.Parent.Parent
		for _, name := range slices.Backward(strings.Split(meta.Model, "/")) {
			if root == top || root.Name != name {
				return top, nil
			}
			root = root.Parent
		}
		if slices.ContainsFunc(shards, func(f *survey.Folder) bool { return !f.IsBelow(root) }) {
			return top, nil
		}
		return root, nil
	}
	return top, nil
}

// A place is where a shard is, and where it belongs in the tree.
type place struct {
	dir                          source.Path
	model, dataset, distribution string
}

// placeOf places a shard, given the names that lead to it from the cache.
func placeOf(dir source.Path, names []string) place {
	n := len(names)
	return place{dir, path.Join(names[:n-belowModel]...), names[n-2], names[n-1]}
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.model, other.model), cmp.Compare(p.dataset, other.dataset), cmp.Compare(p.distribution, other.distribution))
}
