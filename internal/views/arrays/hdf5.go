package arrays

import (
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/npy"
)

// maxRepeats bounds the entries that are served again through a second link to
// their group. Without it, 64 groups could make a tree of 2⁶⁴ files.
const maxRepeats = 1 << 17

// An hdf5File is what the nodes of one file share.
type hdf5File struct {
	log    *omission.Log
	cache  *cache.Cache
	inputs source.Inputs
	root   *hdf5.Object
	// dimensions finds the dimensions of a netCDF file, once.
	dimensions func() (dimensions, error)

	mu       sync.Mutex                // guards all below
	origins  map[hdf5.Reference]string // the path at which each group was first listed
	repeats  int                       // the entries that were listed again under other paths
	repeated map[string]bool           // the paths whose entries are counted in repeats
}

type (
	hdf5Node struct {
		file   *hdf5File
		object *hdf5.Object
		// shaped has extra inputs if the served node differs from what is stored under
		// its name, as a renamed or padded netCDF variable does.
		shaped source.Inputs
	}
	hdf5Group   struct{ hdf5Node }
	hdf5Dataset struct {
		hdf5Node
		data   *hdf5.Dataset
		netCDF bool
	}
)

// openHDF5 returns the root group of a file.
func openHDF5(log *omission.Log, path source.Path) (node, error) {
	root, info, err := hdf5.OpenRoot(path)
	if errors.Is(err, hdf5.ErrNotHDF5) { // only its extension suggested HDF5
		return nil, fmt.Errorf("%w: %w", err, errors.ErrUnsupported)
	}
	if err != nil {
		return nil, err
	}
	file := &hdf5File{log: log, cache: path.Cache(), inputs: info.Inputs(), origins: make(map[hdf5.Reference]string), repeated: make(map[string]bool)}
	file.root, file.dimensions = root, parallel.Once(func() (dimensions, error) { return findDimensions(root) })
	return &hdf5Group{hdf5Node{file: file, object: root}}, nil
}

func (n *hdf5Node) origin() string        { return n.object.String() }
func (n *hdf5Node) inputs() source.Inputs { return n.file.inputs.And(n.shaped) }
func (n *hdf5Node) hasAttributes() bool   { return n.object.HasAttributes }

func (n *hdf5Node) pick(names ...string) (map[string]any, error) { return n.object.Pick(names...) }

// checkUnchanged has nothing to do, since every read checks the version of the file.
func (*hdf5Node) checkUnchanged() error { return nil }

// attributes implements [node]. It asks the log to leave out attributes of an
// unsupported type, and fails on damage.
func (n *hdf5Node) attributes() ([]byte, source.Inputs, error) {
	attributes, err := n.object.Attributes()
	if err != nil {
		return nil, source.Inputs{}, err
	}
	var document pyjson.Object
	paths := sync.OnceValues(n.object.Paths) // for this call only, so no error is remembered
	for _, a := range attributes {
		value, err := jsonValue(a.Value, paths)
		if err != nil {
			a.Err = n.object.Errorf("attribute %q: %w", a.Name, err)
		}
		switch {
		case errors.Is(a.Err, errors.ErrUnsupported):
			if err := n.file.log.LeaveOut("this attribute", a.Err); err != nil {
				return nil, source.Inputs{}, err
			}
		case a.Err != nil:
			return nil, source.Inputs{}, a.Err
		default:
			document = append(document, pyjson.Member{Key: a.Name, Value: value})
		}
	}
	return pyjson.Document(document), n.inputs(), nil
}

// jsonValue converts an attribute's value for JSON. A reference becomes its object's
// path, or null if the object has none.
func jsonValue(value any, paths func() (*hdf5.Paths, error)) (_ any, err error) {
	switch v := value.(type) {
	case string:
		if !utf8.ValidString(v) {
			return withSurrogates(v), nil
		}
	case hdf5.Reference:
		all, err := paths()
		if err != nil {
			return nil, err
		}
		path, err := all.Of(v)
		if path == "" {
			return nil, err
		}
		return path, nil
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = jsonValue(v[i], paths)
		}
	case []hdf5.Attribute:
		object := make(pyjson.Object, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			object[i].Key = v[i].Name
			object[i].Value, err = jsonValue(v[i].Value, paths)
		}
		return object, err
	}
	return value, err
}

// withSurrogates spells each byte that is not UTF-8 as Python's "surrogateescape" does.
// That is how h5py reads such text, and it loses nothing.
func withSurrogates(text string) pyjson.Raw {
	quoted := []byte{'"'}
	for len(text) > 0 {
		char, size := utf8.DecodeRuneInString(text)
		if char == utf8.RuneError && size == 1 {
			quoted = fmt.Appendf(quoted, `\udc%02x`, text[0])
		} else {
			one := pyjson.Append(nil, text[:size])
			quoted = append(quoted, one[1:len(one)-1]...)
		}
		text = text[size:]
	}
	return pyjson.Raw(append(quoted, '"'))
}

func (g *hdf5Group) isSame(other group) bool {
	o, ok := other.(*hdf5Group)
	return ok && o.file == g.file && o.object.Reference() == g.object.Reference()
}

func (g *hdf5Group) links() ([]link, error) {
	names, err := g.object.Names()
	if err == nil && !g.file.admit(g.object, len(names)) {
		return nil, g.file.log.LeaveOut(aMember, g.object.Errorf("its members: groups that are linked more than once repeat over %d entries: %w",
			maxRepeats, errors.ErrUnsupported))
	}
	if err != nil {
		return nil, err
	}
	links := make([]link, len(names))
	for i, name := range names {
		links[i] = link{name: name, stored: name}
	}
	return g.withNetCDFNames(links)
}

// admit reports whether the entries of a group may be served at this path. That is
// always so at its first path, and at others within maxRepeats.
func (f *hdf5File) admit(group *hdf5.Object, entries int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	first, seen := f.origins[group.Reference()]
	if !seen || first == group.String() {
		f.origins[group.Reference()] = group.String()
		return true
	}
	// Count each path once: a group is listed again after a failed read, and for each
	// summary.
	if !f.repeated[group.String()] && f.repeats+entries <= maxRepeats {
		f.repeated[group.String()], f.repeats = true, f.repeats+entries
	}
	return f.repeated[group.String()]
}

//nolint:nilnil // nil stands for what holds no data
func (g *hdf5Group) member(l link) (node, error) {
	object, err := g.object.Get(l.stored)
	switch {
	case errors.Is(err, hdf5.ErrNotFound): // HDF5 allows a soft link to dangle
		return nil, nil
	case err != nil || object.Kind == hdf5.NamedType:
		return nil, err
	case object.Kind == hdf5.Group:
		return (&hdf5Group{hdf5Node{file: g.file, object: object}}).interpret()
	}
	data, err := object.Dataset()
	if errors.Is(err, hdf5.ErrNoArray) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	d := &hdf5Dataset{hdf5Node: hdf5Node{file: g.file, object: object}, data: data}
	if l.name != l.stored {
		d.shaped = source.Shape(l.stored)
	}
	return d.interpret()
}

// dereference returns the dataset that a reference in the file of d leads to.
func (d *hdf5Dataset) dereference(r hdf5.Reference) (dataset, error) {
	object, err := d.object.Dereference(r)
	if err != nil {
		return nil, err
	}
	data, err := object.Dataset()
	if err != nil {
		return nil, err
	}
	return &hdf5Dataset{hdf5Node: hdf5Node{file: d.file, object: object}, data: data}, nil
}

func (d *hdf5Dataset) describe() description {
	return description{shape: d.data.Shape(), dtype: d.data.DType(), chunkShape: d.data.FilteredChunks()}
}

var _ dataset = (*hdf5Dataset)(nil)

func (d *hdf5Dataset) cache() *cache.Cache { return d.file.cache }

func (d *hdf5Dataset) packedSize() (int64, error) { return d.data.ContiguousSize(), nil }

func (d *hdf5Dataset) open() (npy.Array, source.Inputs, error) {
	a, err := d.data.Array()
	return a, d.inputs(), err
}
