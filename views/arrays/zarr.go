package arrays

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/zarrv3"
)

// A zarrNode is the folder of a Zarr array or group, or a plain folder above one.
type zarrNode struct {
	env      *source.Env
	dir      string
	folder   source.Identity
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

// openZarr returns the node in a folder, or [tree.ErrUnrecognised].
func openZarr(env *source.Env, dir string, folder source.Identity) (node, error) {
	var err error
	n, store := zarrNode{env: env, dir: dir, folder: folder}, folderStore{env.Files, dir}
	n.metadata, err = zarrv3.Describe(store, "")
	switch {
	case errors.Is(err, fs.ErrNotExist) && leadsToZarr(env.Files, dir):
		n.plain, n.metadata.ModTime = true, folder.ModTime()
		return &zarrGroup{n}, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, tree.ErrUnrecognised
	case err != nil:
		return nil, err
	}
	n.attributeText, n.attributeTime, n.attributeErr = zarrv3.Attributes(store, "")
	if n.metadata.IsArray {
		return &zarrArray{n}, nil
	}
	return &zarrGroup{n}, nil
}

func (n *zarrNode) origin() string      { return n.dir }
func (n *zarrNode) modTime() time.Time  { return n.metadata.ModTime }
func (n *zarrNode) hasAttributes() bool { return n.attributeText != nil || n.attributeErr != nil }

func (n *zarrNode) attributes() ([]byte, time.Time, error) {
	if n.attributeErr != nil {
		return nil, time.Time{}, n.attributeErr
	}
	var document bytes.Buffer
	err := json.Indent(&document, bytes.TrimSpace(n.attributeText), "", "  ")
	return append(document.Bytes(), '\n'), n.attributeTime, err
}

func (g *zarrGroup) identity() any { return g.folder }

// names lists the folder. Consolidated metadata is only a copy, which may be old.
func (g *zarrGroup) names() ([]string, error) {
	entries, err := g.env.Files.List(g.dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

func (g *zarrGroup) member(name string) (node, error) {
	dir := filepath.Join(g.dir, name)
	info, err := g.env.Files.Stat(dir)
	if err != nil {
		return nil, err
	}
	n, err := openZarr(g.env, dir, info.Identity)
	if errors.Is(err, tree.ErrUnrecognised) {
		if err = nil; !g.plain && !strings.HasPrefix(name, ".") {
			err = fmt.Errorf("%s: is in a Zarr group, but has no metadata: %w", dir, errors.ErrUnsupported)
		}
	}
	return n, err
}

func (a *zarrArray) describe() description {
	about := description{shape: a.metadata.Shape, dtype: a.metadata.DType}
	if a.metadata.Encoded {
		about.chunkShape = a.metadata.ChunkShape
	}
	return about
}

func (a *zarrArray) packedSize() (int64, error) {
	s, err := takeSnapshot(folderStore{a.env.Files, a.dir}, maxSnapshotFiles)
	if err != nil || s.partial {
		return 0, err
	}
	return s.size, nil
}

func (a *zarrArray) open() (npy.Array, time.Time, error) {
	s, err := takeSnapshot(folderStore{a.env.Files, a.dir}, maxSnapshotFiles)
	if err != nil {
		return nil, time.Time{}, err
	}
	opened, err := zarrv3.Open(s, "", a.env.Cache)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.Equal(opened.Shape(), a.metadata.Shape) {
		err = source.Stale(a.dir)
	}
	if err != nil {
		return nil, time.Time{}, err
	}
	return opened, s.newest, nil
}

// A folderStore is a [zarrv3.Store] of the files in a folder.
type folderStore struct {
	files *source.Pool
	dir   string
}

func (s folderStore) path(key string) string { return filepath.Join(s.dir, key) }

func (s folderStore) Open(key string) (zarrv3.Object, error) {
	file, err := s.files.Open(s.path(key))
	if err != nil {
		return nil, err
	}
	return file, nil
}
