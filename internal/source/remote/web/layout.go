package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// The files of Zarr's metadata: that of format 3, and then those of format 2.
const (
	v3Name       = "zarr.json"
	arrayName    = ".zarray"
	groupName    = ".zgroup"
	attrsName    = ".zattrs"
	combinedName = ".zmetadata"
)

var metadataNames = []string{v3Name, arrayName, groupName, attrsName, combinedName}

const (
	maxMetadataSize = 256 << 20
	maxDepth        = 256
)

// Parsers list the metadata files of a Zarr hierarchy, given the zarr.json (V3) or the
// .zmetadata (V2) of its root. They replace the listings that a web server lacks.
type Parsers struct {
	V3, V2 func(text []byte) ([]Document, error)
}

// A Document is a file of metadata in a hierarchy.
type Document struct {
	Path    string
	OfArray bool
	// IsEmptyAttrs is set for a .zattrs without any attribute.
	IsEmptyAttrs bool
}

// A layout maps paths to the folders of a Zarr hierarchy. It is empty if the source is a
// single file.
type layout map[string]*folder

type folder struct {
	isArray bool
	// files are the names of the folder's metadata files. They are read from their own
	// URLs, since the consolidated metadata is only a copy.
	files      []string
	subfolders []string
	// hasEmptyAttrs means that the consolidated metadata has a .zattrs without any
	// attribute. zarr-python writes that also where there is no such file.
	hasEmptyAttrs bool
}

// Stat implements [remote.Provider].
func (s *Site) Stat(ctx context.Context, name string) (remote.File, error) {
	l, err := s.loadLayout(ctx)
	switch {
	case err != nil:
		return remote.File{}, err
	case l[name] != nil:
		return s.folder(name), nil
	case name == ".":
		return s.required(ctx, name)
	case !l.mayHave(name):
		return remote.File{}, fs.ErrNotExist
	}
	switch f, base := l[path.Dir(name)], path.Base(name); {
	case f == nil || !slices.Contains(f.files, base):
		// A 403 for a chunk stays an error, since it may be one private file among public ones.
		return s.optional(ctx, name, s.knownFile, fs.ErrNotExist)
	case base == attrsName && f.hasEmptyAttrs:
		return s.optional(ctx, name, s.knownFile, fs.ErrNotExist, errForbidden)
	}
	return s.required(ctx, name)
}

// folder describes a folder. Its time is when s was created, since there is no way to
// tell whether a chunk below it has changed.
func (s *Site) folder(name string) remote.File {
	return remote.File{Name: name, IsDir: true, ModTime: s.started}
}

// mayHave reports whether a name is a known file of metadata, or could be a chunk.
func (l layout) mayHave(name string) bool {
	if f, base := l[path.Dir(name)], path.Base(name); f != nil && slices.Contains(metadataNames, base) {
		return slices.Contains(f.files, base)
	}
	for ; name != "."; name = path.Dir(name) {
		if f := l[path.Dir(name)]; f != nil {
			return f.isArray
		}
	}
	return false
}

// List implements [remote.Provider].
func (s *Site) List(ctx context.Context, name string, _ int) (files []remote.File, err error) {
	l, err := s.loadLayout(ctx)
	if err != nil || l[name] == nil {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	for _, base := range l[name].subfolders {
		files = append(files, s.folder(path.Join(name, base)))
	}
	for _, base := range l[name].files {
		files = append(files, remote.File{Name: path.Join(name, base)})
	}
	if l[name].isArray {
		err = source.ErrUnlisted
	}
	return files, err
}

// loadLayout returns the layout, and asks the server for it on the first call.
func (s *Site) loadLayout(ctx context.Context) (l layout, err error) {
	err = s.layoutTurn.Do(func() (err error) {
		if s.layout == nil {
			s.layout, err = s.findLayout(ctx)
		}
		l = s.layout
		return err
	})
	return l, err
}

// findLayout finds out whether the root is a file, a Zarr array or a consolidated group.
func (s *Site) findLayout(ctx context.Context) (layout, error) {
	// Servers answer for a folder in all sorts of ways: with a page, a refusal or an empty file.
	_, asFile := s.file(ctx, ".")
	if asFile == nil {
		return layout{}, nil
	} else if fetch.IsExhausted(asFile) {
		return nil, asFile
	}
	failures := make([]error, len(metadataNames))
	_ = parallel.For(len(metadataNames), len(metadataNames), func(i int) error { // each has its own error
		_, failures[i] = s.file(ctx, metadataNames[i])
		return nil
	})
	answers := make(map[string]error)
	for i, err := range failures {
		answers[metadataNames[i]] = err
		if fetch.IsExhausted(err) {
			return nil, err
		} else if errors.Is(err, fetch.ErrNoRanges) || err != nil && !errors.Is(err, fs.ErrNotExist) && errors.Is(asFile, fs.ErrNotExist) {
			asFile = err
		}
	}
	switch {
	case answers[v3Name] == nil:
		return s.readLayout(ctx, v3Name, s.parsers.V3)
	case answers[arrayName] == nil:
		return s.arrayLayout(ctx, errors.Is(answers[groupName], errForbidden))
	case answers[combinedName] == nil:
		return s.readLayout(ctx, combinedName, s.parsers.V2)
	case answers[groupName] == nil:
		return nil, ErrNotConsolidated
	}
	return nil, asFile
}

// ErrNotConsolidated means that nothing tells which arrays a group has.
var ErrNotConsolidated = errors.New("it is a Zarr group without consolidated metadata, and a web server cannot list its arrays; name one of them, or have the publisher run zarr.consolidate_metadata")

// arrayLayout returns the layout of a single array of format 2, whose .zattrs is
// optional. hidesAbsence says that the server answered 403 for .zgroup. No array has
// that file, so this server answers 403 for absent files.
func (s *Site) arrayLayout(ctx context.Context, hidesAbsence bool) (layout, error) {
	s.knownFile = arrayName
	root, absences := &folder{isArray: true, files: []string{arrayName}}, []error{fs.ErrNotExist}
	if hidesAbsence {
		absences = append(absences, errForbidden)
	}
	switch _, err := s.optional(ctx, attrsName, s.knownFile, absences...); {
	case err == nil:
		root.files = append(root.files, attrsName)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("its %s: %w", attrsName, err)
	}
	return layout{".": root}, nil
}

// readLayout returns the layout that a file of the root describes.
func (s *Site) readLayout(ctx context.Context, name string, parse func([]byte) ([]Document, error)) (l layout, err error) {
	s.knownFile = name
	file, err := s.required(ctx, name)
	if err != nil {
		return nil, err
	}
	if file.Size > maxMetadataSize {
		return nil, fmt.Errorf("its %s is over the limit of 256 MiB", name)
	}
	err = s.conn.Parse(ctx, s, file, func(text []byte) error {
		documents, err := parse(text)
		if err == nil {
			l, err = layoutOf(documents)
		}
		return err
	})
	return l, err
}

func layoutOf(documents []Document) (layout, error) {
	l := layout{".": {}}
	for _, d := range documents {
		if !fs.ValidPath(d.Path) || d.Path == "." || strings.ContainsRune(d.Path, 0) || strings.Count(d.Path, "/") > maxDepth {
			return nil, fmt.Errorf("its consolidated metadata names %q, which is no path in it, or is over %d folders deep", d.Path, maxDepth)
		}
		f := l.folder(path.Dir(d.Path))
		f.isArray = f.isArray || d.OfArray
		f.hasEmptyAttrs = f.hasEmptyAttrs || d.IsEmptyAttrs
		if slices.Contains(metadataNames, path.Base(d.Path)) {
			f.files = append(f.files, path.Base(d.Path))
		}
	}
	return l, nil
}

// folder returns the folder at a path, and adds it and its parents if they are new.
func (l layout) folder(name string) *folder {
	if l[name] == nil {
		parent := l.folder(path.Dir(name))
		l[name], parent.subfolders = &folder{}, append(parent.subfolders, path.Base(name))
	}
	return l[name]
}
