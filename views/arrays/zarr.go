package arrays

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/zarrv3"
)

// A zarrNode is the folder of a Zarr array or group, or a plain folder above one.
type zarrNode struct {
	dir      source.Path
	folder   source.Info
	metadata zarrv3.Node
	plain    bool // it has no metadata

	attributeText []byte
	attributeTime time.Time
	attributeErr  error // spoils only the attribute file
}

type (
	zarrGroup struct{ zarrNode }
	zarrArray struct{ zarrNode }
)

// openZarr returns the node in a folder, or nil if there is no Zarr in or below it.
func openZarr(top *survey.Folder, folder source.Info) (_ node, err error) {
	n, store := zarrNode{dir: top.Path, folder: folder}, zarrv3.StoreOf(top.OpenAt)
	if n.metadata, err = zarrv3.Describe(store, ""); errors.Is(err, fs.ErrNotExist) {
		first, err := FirstZarr(top)
		if first == nil {
			return nil, err
		}
		n.plain, n.metadata.ModTime = true, folder.ModTime
		return &zarrGroup{n}, nil
	} else if err != nil {
		return nil, err
	}
	n.attributeText, n.attributeTime, n.attributeErr = zarrv3.Attributes(store, "")
	switch {
	case source.IsTemporary(n.attributeErr):
		return nil, n.attributeErr
	case n.metadata.IsArray:
		return &zarrArray{n}, nil
	}
	return &zarrGroup{n}, nil
}

func (n *zarrNode) origin() string      { return n.dir.String() }
func (n *zarrNode) modTime() time.Time  { return n.metadata.ModTime }
func (n *zarrNode) hasAttributes() bool { return n.attributeText != nil || n.attributeErr != nil }

func (n *zarrNode) attributes() ([]byte, time.Time, error) {
	if n.attributeErr != nil {
		return nil, time.Time{}, n.attributeErr
	}
	return pyjson.Indent(n.attributeText), n.attributeTime, nil
}

func (g *zarrGroup) isSame(other group) bool {
	o, ok := other.(*zarrGroup)
	return ok && g.folder.SameFolder(o.folder)
}

// names lists the folder. Consolidated metadata is only a copy, which may be old.
func (g *zarrGroup) names() ([]string, error) {
	entries, err := g.dir.List()
	var names []string
	for _, entry := range entries {
		if (entry.IsDir || entry.Err != nil) && !source.IsLitter(entry.Name) {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

func (g *zarrGroup) member(name string) (n node, err error) {
	dir := survey.Start(g.dir.Join(name))
	info, err := dir.Info()
	if err != nil || !info.IsDir {
		return nil, err
	}
	switch n, err = openZarr(dir, info); {
	case n != nil || err != nil:
	case dir.WasSkimmed():
		err = fmt.Errorf("%s: has no Zarr array in its first %d folders, and a longer search is an %w", dir, survey.MaxFolders, errors.ErrUnsupported)
	case !g.plain:
		err = fmt.Errorf("%s: is in a Zarr group, but has no metadata: %w", dir, errors.ErrUnsupported)
	}
	return n, err
}

func (a *zarrArray) cache() *cache.Cache { return a.dir.Cache() }

func (a *zarrArray) describe() description {
	about := description{shape: a.metadata.Shape, dtype: a.metadata.DType}
	if a.metadata.Encoded {
		about.chunkShape = a.metadata.ChunkShape
	}
	return about
}

func (a *zarrArray) packedSize() (int64, error) {
	s, err := source.TakeSnapshot(a.dir, source.MaxSnapshotFiles)
	if err != nil || s.Partial {
		return 0, err
	}
	return s.Size, nil
}

func (a *zarrArray) open() (npy.Array, time.Time, error) {
	s, err := source.TakeSnapshot(a.dir, source.MaxSnapshotFiles)
	if err != nil {
		return nil, time.Time{}, err
	}
	opened, err := zarrv3.Open(zarrv3.StoreOfSnapshot(s), "", a.cache())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.Equal(opened.Shape(), a.metadata.Shape) {
		err = source.Stale(a.origin())
	}
	if err != nil {
		return nil, time.Time{}, err
	}
	return opened, s.Newest, nil
}
