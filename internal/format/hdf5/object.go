package hdf5

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// A Kind says what an [Object] is.
type Kind int

// The kinds of object.
const (
	NamedType Kind = iota
	Group
	Data
)

// A Reference identifies an object of a file, whichever path leads to it.
type Reference int64

// An Object is a group, a dataset or a named type.
type Object struct {
	Kind Kind
	// HasAttributes is false if Attributes would return none.
	HasAttributes bool

	file    *file
	address int64
	path    string
	// listed keeps the links once Names has read them. A group may be larger than
	// the cache, and would then be read again for each member that is opened.
	listed atomic.Pointer[[]link]
}

func (f *file) object(address int64, path string) (*Object, error) {
	o := &Object{file: f, address: address, path: path}
	h, err := f.readHeader(address)
	switch {
	case err != nil:
		return nil, o.wrap(err)
	case h.has(symbolTableMessage) || h.has(linkInfoMessage):
		o.Kind = Group
	case h.has(layoutMessage) || h.has(dataspaceMessage):
		o.Kind = Data
	case !h.has(datatypeMessage):
		return nil, o.Errorf("header describes no kind of object")
	}
	dense, err := f.denseStorage(h, attributeInfoMessage) // on an error, Attributes will report it
	o.HasAttributes = h.has(attributeMessage) || dense.heap != undefined || err != nil
	return o, nil
}

// Reference returns the identity of o.
func (o *Object) Reference() Reference { return Reference(o.address) }

// Dereference returns the object that r identifies in the file of o.
func (o *Object) Dereference(r Reference) (*Object, error) {
	return o.file.object(int64(r), fmt.Sprintf("object at %d", r))
}

// At is like Dereference, for an object whose path below o is known. Messages then show that path.
func (o *Object) At(r Reference, path string) (*Object, error) {
	return o.file.object(int64(r), join(o.path, path))
}

func join(group, path string) string { return strings.TrimSuffix(group, "/") + "/" + path }

// String names the file and the path that led to o.
func (o *Object) String() string { return o.file.source.Name() + ": " + o.path }

// Errorf returns an error that names the file and o.
func (o *Object) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", o, fmt.Errorf(format, args...))
}

func (o *Object) wrap(err error) error {
	if err == nil {
		return nil
	}
	return o.Errorf("%w", err)
}

// Names returns the names in a group, sorted.
func (o *Object) Names() ([]string, error) {
	links, err := o.links(o.address)
	if err != nil {
		return nil, o.wrap(err)
	}
	o.listed.Store(&links)
	names := make([]string, len(links))
	for i, l := range links {
		names[i] = l.name
	}
	return names, nil
}

// Glance returns a view of a group that may have only some of its members: at least
// enough of them, or all if there are fewer. Unlike Names, it is quick for a huge group.
func (o *Object) Glance(enough int) (*Object, error) {
	links, err := o.file.readLinks(o.address, enough)
	if err != nil {
		return nil, o.wrap(err)
	}
	sortLinks(links)
	part := &Object{Kind: o.Kind, HasAttributes: o.HasAttributes, file: o.file, address: o.address, path: o.path}
	part.listed.Store(&links)
	return part, nil
}

// links returns the links of the group at address, which need not be o.
func (o *Object) links(address int64) ([]link, error) {
	if listed := o.listed.Load(); listed != nil && address == o.address {
		return *listed, nil
	}
	return o.file.links(address)
}

// Get returns the object at a path below a group, following soft links. The
// empty path leads to o itself.
func (o *Object) Get(path string) (*Object, error) {
	const maxSoftLinks = 16 // the same limit as in libhdf5
	if path == "" {
		return o, nil
	}
	wanted := Object{file: o.file, path: join(o.path, path)}
	hops := maxSoftLinks
	address, err := o.resolve(o.address, path, &hops)
	if err != nil {
		return nil, wanted.wrap(err)
	}
	return o.file.object(address, wanted.path)
}

// resolve returns the address at path from a group, using up at most *hops soft links.
func (o *Object) resolve(address int64, path string, hops *int) (int64, error) {
	if strings.HasPrefix(path, "/") {
		address = o.file.superblock.root
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		links, err := o.links(address)
		if err != nil {
			return 0, err
		}
		i, found := slices.BinarySearchFunc(links, name, func(l link, name string) int { return strings.Compare(l.name, name) })
		if !found {
			return 0, ErrNotFound
		}
		if address, err = o.follow(address, links[i], hops); err != nil {
			return 0, err
		}
	}
	return address, nil
}

func (o *Object) follow(group int64, l link, hops *int) (int64, error) {
	switch l.kind {
	case hardLink:
		return l.address, nil
	case softLink:
		*hops--
		if *hops < 0 {
			return 0, unsupportedf("soft links that loop or chain too far")
		}
		return o.resolve(group, l.target, hops)
	case externalLink:
		return 0, unsupportedf("external link to %q", l.target)
	default:
		return 0, unsupportedf("link of type %d", l.kind)
	}
}
