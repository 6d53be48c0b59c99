package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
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

// A layout has the folders of a Zarr hierarchy by name. That of a single file is empty.
type layout map[string]*folder

type folder struct {
	isArray bool
	// files are its metadata. They are read from their own URLs, since the
	// consolidated metadata is only a copy.
	files      []string
	subfolders []string
	// hasEmptyAttrs means that the consolidated metadata has a .zattrs without any
	// attribute. zarr-python writes that also where there is no such file.
	hasEmptyAttrs bool
}

// Stat implements [remote.Store].
func (s *Store) Stat(ctx context.Context, name string) (remote.File, error) {
	l, err := s.survey(ctx)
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
		return s.optional(ctx, name, s.witness, fs.ErrNotExist)
	case base == attrsName && f.hasEmptyAttrs:
		return s.optional(ctx, name, s.witness, fs.ErrNotExist, errForbidden)
	}
	return s.required(ctx, name)
}

// folder gives the present as its time, since nothing shows when a chunk below it has changed.
func (s *Store) folder(name string) remote.File {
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

// List implements [remote.Store].
func (s *Store) List(ctx context.Context, name string, _ int) (files []remote.File, err error) {
	l, err := s.survey(ctx)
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

// survey finds out what is at the root, unless that is known.
func (s *Store) survey(ctx context.Context) (l layout, err error) {
	err = s.surveying.Do(func() (err error) {
		if s.layout == nil {
			s.layout, err = s.findLayout(ctx)
		}
		l = s.layout
		return err
	})
	return l, err
}

func (s *Store) findLayout(ctx context.Context) (layout, error) {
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
		return s.readLayout(ctx, v3Name, parseV3)
	case answers[arrayName] == nil:
		return s.arrayLayout(ctx, errors.Is(answers[groupName], errForbidden))
	case answers[combinedName] == nil:
		return s.readLayout(ctx, combinedName, parseV2)
	case answers[groupName] == nil:
		return nil, errNotConsolidated
	}
	return nil, asFile
}

var errNotConsolidated = errors.New("it is a Zarr group without consolidated metadata, and a web server cannot list its arrays; name one of them, or have the publisher run zarr.consolidate_metadata")

// arrayLayout returns the layout of one array of format 2, which need not have
// attributes. An array has no .zgroup, so a server that forbids that hides absence.
func (s *Store) arrayLayout(ctx context.Context, hidesAbsence bool) (layout, error) {
	s.witness = arrayName
	root, absences := &folder{isArray: true, files: []string{arrayName}}, []error{fs.ErrNotExist}
	if hidesAbsence {
		absences = append(absences, errForbidden)
	}
	switch _, err := s.optional(ctx, attrsName, s.witness, absences...); {
	case err == nil:
		root.files = append(root.files, attrsName)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("its %s: %w", attrsName, err)
	}
	return layout{".": root}, nil
}

// readLayout returns the layout that a file of the root describes.
func (s *Store) readLayout(ctx context.Context, name string, parse func([]byte) (layout, error)) (l layout, err error) {
	s.witness = name
	file, err := s.required(ctx, name)
	if err != nil {
		return nil, err
	}
	if file.Size > maxMetadataSize {
		return nil, fmt.Errorf("its %s is over the limit of 256 MiB", name)
	}
	err = s.conn.Parse(ctx, s, file, func(text []byte) (err error) {
		l, err = parse(text)
		return err
	})
	return l, err
}

// nonNumbers are what Python writes into JSON although JSON lacks them.
var nonNumbers = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

func decode(text []byte, name string, document any) error {
	if !json.Valid(text) {
		text = nonNumbers.ReplaceAllFunc(bytes.TrimPrefix(text, []byte("\ufeff")), func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("0")
		})
	}
	if err := json.Unmarshal(text, document); err != nil {
		return fmt.Errorf("its %s is damaged: %w", name, err)
	}
	return nil
}

func parseV3(text []byte) (layout, error) {
	type node struct {
		Type string `json:"node_type"`
	}
	var root struct {
		node
		Consolidated *struct{ Metadata map[string]node } `json:"consolidated_metadata"`
	}
	if err := decode(text, v3Name, &root); err != nil {
		return nil, err
	}
	l := layout{".": {isArray: root.Type != "group", files: []string{v3Name}}}
	if l["."].isArray {
		return l, nil
	} else if root.Consolidated == nil {
		return nil, errNotConsolidated
	}
	for name, member := range root.Consolidated.Metadata {
		if err := l.add(name+"/"+v3Name, member.Type != "group"); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func parseV2(text []byte) (layout, error) {
	var root struct{ Metadata map[string]json.RawMessage }
	if err := decode(text, combinedName, &root); err != nil {
		return nil, err
	}
	l := layout{".": {}}
	for name, text := range root.Metadata {
		if err := l.add(name, path.Base(name) == arrayName); err != nil {
			return nil, err
		}
		if path.Base(name) == attrsName {
			var attrs map[string]json.RawMessage
			l[path.Dir(name)].hasEmptyAttrs = json.Unmarshal(text, &attrs) == nil && len(attrs) == 0
		}
	}
	return l, nil
}

// add enters a file of metadata, and the folders above it.
func (l layout) add(name string, ofArray bool) error {
	if !fs.ValidPath(name) || name == "." || strings.ContainsRune(name, 0) || strings.Count(name, "/") > maxDepth {
		return fmt.Errorf("its consolidated metadata names %q, which is no path in it, or is over %d folders deep", name, maxDepth)
	}
	f := l.folder(path.Dir(name))
	if f.isArray = f.isArray || ofArray; slices.Contains(metadataNames, path.Base(name)) {
		f.files = append(f.files, path.Base(name))
	}
	return nil
}

func (l layout) folder(name string) *folder {
	if l[name] == nil {
		parent := l.folder(path.Dir(name))
		l[name], parent.subfolders = &folder{}, append(parent.subfolders, path.Base(name))
	}
	return l[name]
}
