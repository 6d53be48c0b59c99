package arrays

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/anndata"
	"github.com/shardfs/shardfs/internal/format/cf"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/format/zarr"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/npy"
)

// A zarrNode is the folder of a Zarr array or group, or a plain folder above one.
type zarrNode struct {
	log      *omission.Log
	dir      source.Path
	folder   source.Info
	metadata zarr.Node
	plain    bool // it has no metadata

	attributeText   []byte
	attributeInputs source.Inputs
	attributeErr    error // fails only the attribute file
}

type (
	zarrGroup struct{ zarrNode }
	zarrArray struct{ zarrNode }
)

// openZarr returns the node in a folder, or nil if there are no arrays in or below
// it. inGroup says that the folder above it is a Zarr group.
func openZarr(log *omission.Log, top *survey.Folder, folder source.Info, inGroup bool) (_ node, err error) {
	n, objects := zarrNode{log: log, dir: top.Path, folder: folder}, zarr.ObjectsOf(top.OpenAt)
	n.metadata, err = zarr.Describe(objects, "")
	if errors.Is(err, fs.ErrNotExist) {
		return n.asPlainFolder(top, inGroup)
	} else if err != nil {
		return nil, err
	}
	n.attributeText, n.attributeInputs, n.attributeErr = zarr.Attributes(objects, "")
	switch {
	case source.IsTemporary(n.attributeErr):
		return nil, n.attributeErr
	case n.metadata.IsArray && inGroup && n.isNone():
		return nil, nil //nolint:nilnil // it holds no data
	case n.metadata.IsArray:
		return &zarrArray{n}, nil
	}
	return &zarrGroup{n}, nil
}

// isNone reports whether an array is the arbitrary scalar that AnnData stores for None.
func (n *zarrNode) isNone() bool {
	if len(n.metadata.Shape) > 0 {
		return false
	}
	attributes, err := n.pick(anndata.EncodingType)
	return err == nil && attributes[anndata.EncodingType] == "null"
}

// asPlainFolder is openZarr for a folder without metadata. A folder that is too
// large to search is served anyway, so that its arrays are found when it is entered.
func (n zarrNode) asPlainFolder(top *survey.Folder, inGroup bool) (node, error) {
	if err := top.Read(); err != nil {
		return nil, err
	}
	var lost error
	if inGroup || looksLikeZarr(top) {
		lost = fmt.Errorf("%s %w: it belongs to a Zarr hierarchy, but has no zarr.json, .zarray or .zgroup", top, omission.ErrIncomplete)
	}
	finder := Finder{isThorough: true}
	first, err := firstWith(top, func(f *survey.Folder) (bool, error) {
		if f.IsZarr() || f != top && looksLikeZarr(f) {
			return true, nil
		}
		return finder.hasFiles(f)
	})
	if first == nil && (err != nil || !top.WasSkimmed()) {
		if err == nil && lost == nil {
			err = finder.leaveOutUnseen(n.log, n.dir)
		}
		return nil, cmp.Or(err, lost)
	}
	if lost != nil {
		n.attributeErr = n.log.LeaveOut("its attributes", lost)
	}
	n.plain, n.metadata.Inputs = true, n.folder.Inputs()
	return &zarrGroup{n}, nil
}

// looksLikeZarr reports whether a folder has the name, the attributes or the
// chunks of a Zarr node.
func looksLikeZarr(f *survey.Folder) bool {
	return strings.HasSuffix(f.Name, ".zarr") || f.Has(".zattrs") || len(f.Entries()) == 1 && f.Subfolder("c") != nil
}

func (n *zarrNode) origin() string        { return n.dir.String() }
func (n *zarrNode) inputs() source.Inputs { return n.metadata.Inputs.And(n.attributeInputs) }
func (n *zarrNode) hasAttributes() bool   { return n.attributeText != nil || n.attributeErr != nil }

func (n *zarrNode) attributes() ([]byte, source.Inputs, error) {
	if n.attributeErr == nil {
		return pyjson.Indent(n.attributeText), n.attributeInputs, nil
	}
	// Try again, since the cause may be gone.
	objects := zarr.ObjectsOf(n.dir.OpenAt)
	metadata, err := zarr.Describe(objects, "")
	if err != nil {
		return nil, source.Inputs{}, cmp.Or(onlyIfTemporary(err), n.attributeErr)
	}
	text, inputs, err := zarr.Attributes(objects, "")
	if err == nil && (text == nil || metadata.IsArray != n.metadata.IsArray) {
		err = source.Stale(n.origin())
	}
	if err != nil {
		return nil, source.Inputs{}, err
	}
	return pyjson.Indent(text), inputs, nil
}

func (n *zarrNode) pick(names ...string) (map[string]any, error) {
	values := make(map[string]any)
	if n.attributeText == nil {
		return values, n.attributeErr
	}
	decoder := json.NewDecoder(bytes.NewReader(n.attributeText))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return nil, fmt.Errorf("%s: its attributes: %w", n.dir, err)
	}
	// In format 2, xarray keeps _FillValue as the array's fill value. For other
	// writers that is only what absent chunks hold.
	if _, fromXarray := values["_ARRAY_DIMENSIONS"]; fromXarray && n.metadata.Format == 2 {
		values[cf.FillValue] = []any{values[cf.FillValue], n.metadata.FillValue}
	}
	maps.DeleteFunc(values, func(name string, _ any) bool { return !slices.Contains(names, name) })
	return values, nil
}

func (n *zarrNode) checkUnchanged() error {
	objects := zarr.ObjectsOf(n.dir.OpenAt)
	metadata, err := zarr.Describe(objects, "")
	var attributes []byte
	if err == nil {
		attributes, _, err = zarr.Attributes(objects, "")
	}
	if !source.IsTemporary(err) && (err != nil || !metadata.Inputs.SourceTime().Equal(n.metadata.Inputs.SourceTime()) || !bytes.Equal(attributes, n.attributeText)) {
		return source.Stale(n.origin())
	}
	return err
}

func (g *zarrGroup) isSame(other group) bool {
	o, ok := other.(*zarrGroup)
	return ok && g.folder.SameFolder(o.folder)
}

// links lists the folder. It ignores consolidated metadata, which may be out of
// date.
func (g *zarrGroup) links() ([]link, error) {
	entries, err := g.dir.List()
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 && !g.dir.IsRemote() { // it was not empty when it was opened
		return nil, fmt.Errorf("%s shows as empty, so %w; is its filesystem still mounted?", g.dir, source.ErrUnavailable)
	}
	finder := Finder{isThorough: true}
	links, err := finder.links(g.dir, entries)
	if err != nil {
		return nil, err
	}
	if err := finder.leaveOutUnseen(g.log, g.dir); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if (entry.IsDir || entry.Err != nil) && (!source.IsLitter(entry.Name) || !g.plain && source.MayBeZarrMember(entry.Name)) {
			links = append(links, link{name: entry.Name, stored: entry.Name})
		}
	}
	slices.SortFunc(links, func(a, b link) int { return strings.Compare(a.stored, b.stored) })
	return links, nil
}

func (g *zarrGroup) member(l link) (n node, err error) {
	if l.isFile {
		if isZip(l.stored) {
			if err := refuseZip(g.dir.Join(l.stored)); err != nil {
				return nil, err
			}
		}
		return openHDF5(g.log, g.dir.Join(l.stored))
	}
	dir := survey.Start(g.dir.Join(l.name))
	if source.IsLitter(l.name) {
		if err := dir.Read(); err != nil || !dir.IsZarr() {
			return nil, onlyIfStorageFailed(err)
		}
	}
	info, err := dir.Info()
	if err != nil || !info.IsDir {
		return nil, err
	}
	return openZarr(g.log, dir, info, !g.plain)
}

// onlyIfStorageFailed returns err if the storage failed, and nil for any other
// error, including a denied permission.
func onlyIfStorageFailed(err error) error {
	if source.IsTemporary(err) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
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

func (a *zarrArray) open() (npy.Array, source.Inputs, error) {
	s, err := source.TakeSnapshot(a.dir, source.MaxSnapshotFiles)
	if err != nil {
		return nil, source.Inputs{}, err
	}
	opened, err := zarr.Open(zarr.ObjectsOfSnapshot(s), "", a.cache())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !a.describe().fits(opened) {
		err = source.Stale(a.origin())
	}
	if err != nil {
		return nil, source.Inputs{}, err
	}
	return opened, s.Inputs, nil
}
