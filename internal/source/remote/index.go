package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// A Lister is a server that lists its files in pages. Its methods are called
// within an attempt of [fetch.Client.Retry].
type Lister interface {
	// Page returns one page of a folder's listing, in any order. A shallow listing has
	// the folder's own entries, and a deep one everything below it. The cursor is "" for
	// the first page, and next is "" after the last. A name that is not a folder has no
	// entries.
	Page(ctx context.Context, dir string, deep bool, cursor string) (files []File, next string, err error)
	// Lookup describes one name.
	Lookup(ctx context.Context, name string) (File, error)
	// Folder describes a folder that is known to exist, without a request. It is called
	// only after Page or Lookup.
	Folder(name string) File
	Locate(name string) string
}

// A MeteredLister is a Lister whose server has a quota, so saving requests matters more
// than saving time. Its files never change, so it caches its pages between runs.
type MeteredLister interface {
	Lister
	// HasCached reports whether a page of a deep listing is in the disk cache.
	HasCached(dir, cursor string) bool
}

// An Index implements Stat and List of a [Provider] over a [Lister], and remembers the answers.
//
// A shard has dozens of folders, so a request for each would be far too many. The index
// therefore first asks for a deep listing of a folder. If that does not fit on one page,
// it gets a shallow listing, and treats each subfolder in the same way when it is
// needed.
type Index struct {
	client  *fetch.Client
	lister  Lister
	metered MeteredLister // lister, if it is a MeteredLister, or else nil

	rootTurn parallel.Turn // held while findRoot runs
	rootFile *File         // set if the root is a file

	mu     sync.Mutex // guards missed, and the nodes and folders of the tree
	root   *node
	missed map[string]bool // the names that were recently found absent
}

// NewIndex returns an index that has sent no request yet.
func NewIndex(client *fetch.Client, lister Lister) *Index {
	metered, _ := lister.(MeteredLister)
	return &Index{client: client, lister: lister, metered: metered, root: &node{folder: &folder{}}, missed: make(map[string]bool)}
}

// Stat implements [Provider].
func (x *Index) Stat(ctx context.Context, name string) (File, error) {
	n, err := x.find(ctx, name)
	if err != nil {
		return File{}, err
	}
	return x.describe(n, name), nil
}

// List implements [Provider].
func (x *Index) List(ctx context.Context, name string, limit int) ([]File, error) {
	n, err := x.find(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case n.folder == nil:
		return nil, fs.ErrNotExist
	}
	if err := x.fill(ctx, n.folder, name, func() bool { return len(n.folder.children) >= limit }); err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	files := make([]File, 0, len(n.folder.children))
	for base, child := range n.folder.children {
		files = append(files, x.describe(child, path.Join(name, base)))
	}
	return files, nil
}

func (x *Index) describe(n *node, name string) File {
	if n.folder != nil {
		return x.lister.Folder(name)
	}
	file := *n.file
	file.Name = name
	return file
}

// find returns the node of a name, and lists as much as it needs to.
//
// Where files can change, a listing may miss one that was gone for a moment. But
// checking each absent name would cost a request for every absent chunk. So find trusts
// the listing the first time, and asks the server when the same name is wanted again.
func (x *Index) find(ctx context.Context, name string) (*node, error) {
	var root *node
	err := x.rootTurn.Do(func() (err error) { root, err = x.findRoot(ctx); return err })
	switch {
	case err != nil || name == ".":
		return root, err
	case root.folder == nil:
		return nil, fs.ErrNotExist
	}
	n, err := x.descend(ctx, root, name)
	if x.metered != nil || !errors.Is(err, fs.ErrNotExist) {
		return n, err
	}
	if !errors.Is(err, errBelowFile) && !x.missAgain(name) {
		return n, err
	}
	file, err := x.lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return root.folder.add(file, true), nil
}

// errBelowFile means that a part of the path is listed as a file. In S3 that does not
// prove absence, since a later page of the listing may show a folder of the same name.
var errBelowFile = fmt.Errorf("%w", fs.ErrNotExist)

// descend returns the node of a name below n, according to the listings.
func (x *Index) descend(ctx context.Context, n *node, name string) (_ *node, err error) {
	at := "."
	for base := range strings.SplitSeq(name, "/") {
		if n.folder == nil {
			return nil, errBelowFile
		}
		if n, err = x.findChild(ctx, n.folder, at, base); err != nil {
			return nil, err
		}
		if n.file != nil && n.file.Err != nil {
			return nil, n.file.Err
		}
		at = path.Join(at, base)
	}
	return n, nil
}

// maxMissed bounds the size of [Index.missed].
const maxMissed = 1 << 14

// missAgain records that a name was found absent, and reports whether that has happened before.
func (x *Index) missAgain(name string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.missed[name] {
		return true
	}
	if len(x.missed) >= maxMissed {
		clear(x.missed)
	}
	x.missed[name] = true
	return false
}

// findRoot returns the node of the root. Most roots are folders, so it lists the root
// first, and looks it up as a file only if that gives no entries. It does not remember
// absence, which may come from a mistyped setting. It requires x.rootTurn.
func (x *Index) findRoot(ctx context.Context) (*node, error) {
	if x.rootFile != nil {
		return &node{file: x.rootFile}, nil
	}
	top := x.root.folder
	hasEntries := func() bool { return len(top.children) > 0 }
	listErr := x.fill(ctx, top, ".", hasEntries)
	if x.holds(hasEntries) || top.isEmptyRoot {
		return x.root, nil
	}
	// Some buckets may be read but not listed.
	if listErr != nil && !errors.Is(listErr, ErrCannotList) {
		return nil, listErr
	}
	file, err := x.lookup(ctx, ".")
	switch {
	case listErr != nil && (err != nil || file.IsDir):
		return nil, listErr
	case err != nil:
		return nil, err
	case file.IsDir:
		top.isEmptyRoot = true
		return x.root, nil
	}
	x.rootFile = &file
	return &node{file: &file}, nil
}

// ErrCannotList is returned by a [Lister] whose server refuses listings, but may still
// serve files.
var ErrCannotList = errors.New("it may not be listed")

// findChild returns the entry base of the folder f, whose path is dir.
func (x *Index) findChild(ctx context.Context, f *folder, dir, base string) (*node, error) {
	var child *node
	enough := func() bool {
		child = f.children[base]
		if len(f.children) >= minHuge {
			// In a huge folder, looking up the one name is quicker than reading the
			// remaining pages.
			return child != nil || x.metered == nil
		}
		// For an incomplete subfolder, keep listing f: that may complete it and its siblings.
		return child != nil && (child.folder == nil || child.folder.complete)
	}
	if err := x.fill(ctx, f, dir, enough); err != nil {
		return nil, err
	}
	x.mu.Lock()
	child = f.children[base]
	isKnown := child != nil || f.complete || f.absent[base]
	x.mu.Unlock()
	if !isKnown {
		file, err := x.lookup(ctx, path.Join(dir, base))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		x.mu.Lock()
		child = f.recordLookup(base, file, err == nil)
		x.mu.Unlock()
	}
	if child == nil {
		return nil, fs.ErrNotExist
	}
	return child, nil
}

// minHuge is the number of entries from which a folder counts as huge. It is the usual
// size of one page of a listing.
const minHuge = 1000

func (x *Index) lookup(ctx context.Context, name string) (file File, err error) {
	err = x.client.Retry(ctx, func(ctx context.Context) (err error) {
		file, err = x.lister.Lookup(ctx, name)
		return err
	})
	return file, err
}

// holds evaluates condition with x.mu locked.
func (x *Index) holds(condition func() bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return condition()
}
