package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

// A Path is a file or folder of a source, which need not exist. Paths are comparable.
type Path struct {
	source *Source
	name   string
}

// Join returns the path of a name, or of slash-separated names, below p. It
// cannot lead out of p.
func (p Path) Join(name string) Path {
	p.name = path.Join(p.name, path.Clean("/" + name)[1:])
	return p
}

// Follow resolves a path that was found in a file. The reference is absolute, or
// relative to the folder p. Only in a local source may it lead outside the source.
func (p Path) Follow(reference string) (Path, error) {
	if resolver, ok := p.source.backend.(Resolver); ok {
		return Path{p.source, resolver.Resolve(p.name, reference)}, nil
	}
	name := path.Join(p.name, reference)
	if path.IsAbs(reference) || !fs.ValidPath(name) {
		return Path{}, fmt.Errorf("%q lies outside the source %s", reference, Path{p.source, "."})
	}
	return Path{p.source, name}, nil
}

// WithSuffix returns the file beside p whose name is p's and a suffix, such as the
// journal of a database. ok is false unless p is the root of a [Suffixer]. [Path.Follow]
// finds the neighbours of any other file.
func (p Path) WithSuffix(suffix string) (_ Path, ok bool) {
	suffixer, ok := p.source.backend.(Suffixer)
	if !ok || p.name != "." {
		return Path{}, false
	}
	beside := *p.source
	beside.backend = suffixer.WithSuffix(suffix)
	return beside.Root(), true
}

// String returns the location by which the user knows p.
func (p Path) String() string { return p.source.backend.Locate(p.name) }

// Base returns the last name in p's location.
func (p Path) Base() string {
	if p.name == "." && p.IsNested() {
		return p.source.rootName
	}
	return path.Base(p.String())
}

// IsNested reports whether p lies inside a file. See [Path.Nest].
func (p Path) IsNested() bool { return p.source.outer != nil }

// Source returns the source that the user has named, and that p is in.
func (p Path) Source() *Source { return cmp.Or(p.source.outer, p.source) }

// Cache returns the cache for all that is read from p's source.
func (p Path) Cache() *cache.Cache { return p.source.cache }

// Stat describes p, and follows links.
func (p Path) Stat() (info Info, err error) {
	err = p.do("stat", Counts{Stats: 1}, func(ctx context.Context) (err error) {
		info, err = p.source.backend.Stat(ctx, p.name)
		return err
	})
	return info, err
}

// Version returns the version of the file at p, which is zero if it is absent.
func (p Path) Version() (Version, error) {
	info, err := p.Stat()
	if errors.Is(err, fs.ErrNotExist) {
		return Version{}, nil
	}
	return info.Version, err
}

// List returns the entries of the folder p, sorted by name.
func (p Path) List() ([]Entry, error) {
	entries, _, err := p.ListSome(math.MaxInt - 1)
	return entries, err
}

// ListSome is List for a folder that may be huge. It returns at most limit entries,
// chosen arbitrarily. more is true if the folder has others, or if the storage can list
// it only in part.
func (p Path) ListSome(limit int) (entries []Entry, more bool, err error) {
	err = p.do("list", Counts{Lists: 1}, func(ctx context.Context) (err error) {
		entries, err = p.source.backend.List(ctx, p.name, limit+1)
		if errors.Is(err, ErrUnlisted) {
			more = true
			return nil
		}
		return err
	})
	if err != nil {
		return nil, false, err
	}
	entries, more = entries[:min(len(entries), limit)], more || len(entries) > limit
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	var links []*Entry
	for i := range entries {
		if e := &entries[i]; e.IsLink {
			links = append(links, e)
		} else if e.Err != nil {
			e.Err = classify("stat", p.Join(e.Name), e.Err)
		}
	}
	return entries, more, parallel.For(len(links), parallel.IO, func(i int) error {
		link := links[i]
		link.Info, link.Err = p.Join(link.Name).Stat()
		link.HasInfo = link.Err == nil
		if link.IsDir {
			p.source.folderLinks.Store(p.Join(link.Name).String(), true)
		}
		return nil
	})
}

// StatEntry describes an entry of the folder p. It asks the storage only if the listing
// did not include the entry's Info.
func (p Path) StatEntry(e Entry) (Info, error) {
	if e.HasInfo {
		return e.Info, nil
	}
	return p.Join(e.Name).Stat()
}

// IsLitter reports whether a name is hidden, or is one that an operating system
// or a file server leaves in folders. Such a name is never data.
func IsLitter(name string) bool {
	return strings.HasPrefix(name, ".") || name == "lost+found" || name == "__MACOSX" || name == "@eaDir"
}

// MayBeZarrMember reports whether a folder of a Zarr group may be a member in spite
// of [IsLitter]. Zarr allows hidden names, but some tools keep copies under them.
func MayBeZarrMember(name string) bool {
	return strings.HasPrefix(name, ".") && !slices.Contains([]string{".~tmp~", ".rsync-partial", ".ipynb_checkpoints"}, name)
}

// OnlyLitter reports whether a listing is empty but for litter.
func OnlyLitter(entries []Entry) bool {
	return !slices.ContainsFunc(entries, func(e Entry) bool { return !IsLitter(e.Name) })
}
