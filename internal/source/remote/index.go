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
	// Page returns a page of what is directly in a folder, or with deep of all that
	// is below it, in any order. The first page has the empty cursor, and the last
	// gives it as next. A name that is no folder has no entries.
	Page(ctx context.Context, dir string, deep bool, cursor string) (files []File, next string, err error)
	// Lookup describes one name.
	Lookup(ctx context.Context, name string) (File, error)
	// Folder describes a folder that exists. It is called only after a request.
	Folder(name string) File
	Locate(name string) string
}

// A MeteredLister is a Lister whose requests are dearer than time. Its files
// never change, so it keeps its pages between runs.
type MeteredLister interface {
	Lister
	// HasKept reports whether a page of a deep listing costs no request.
	HasKept(dir, cursor string) bool
}

// An Index has the stats and the listings of a [Provider], which it remembers.
//
// A shard has dozens of folders, so a request for each would be far too many.
// The index therefore first asks for all that is below a folder. If that does
// not fit on one page, it lists the folder alone, and treats each subfolder in
// the same way when it is needed.
type Index struct {
	client  *fetch.Client
	lister  Lister
	metered MeteredLister // the lister, if it is one

	rootTurn parallel.Turn // is taken to find out what the root is
	rootFile *File         // is set if that is no folder

	mu     sync.Mutex // guards missed, and the nodes and folders of the tree
	root   *node
	missed map[string]bool // the names that were found absent lately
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

// find returns the node of a name, and lists as much as it takes.
//
// A listing of files that can change may have missed one that was away for a
// moment. Asking for each absent name would cost a request for every absent chunk.
// So the listing answers once, and a caller who comes back gets a fresh look.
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
	if x.metered != nil || !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, errBelowFile) && !x.missAgain(name) {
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

// errBelowFile is no sure absence in S3, where a later page of the listing may show
// a folder of the same name.
var errBelowFile = fmt.Errorf("%w", fs.ErrNotExist)

// descend returns the node of a name below n, as the listings have it.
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

// maxMissed bounds the absent names that an index remembers having been asked for.
const maxMissed = 1 << 14

// missAgain notes that a name was found absent, and reports whether it was before.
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

// findRoot takes the root for a folder, as it mostly is, until that has no
// entries. Absence is not remembered here, since it may be a mistyped setting. It
// needs the root's turn.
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

// ErrCannotList is for a [Lister] whose server refuses listings, but may serve files.
var ErrCannotList = errors.New("it may not be listed")

func (x *Index) findChild(ctx context.Context, f *folder, dir, base string) (*node, error) {
	var child *node
	enough := func() bool {
		child = f.children[base]
		if len(f.children) >= minHuge {
			// One request for the name is quicker than all the other pages.
			return child != nil || x.metered == nil
		}
		// Listing f may well complete a subfolder, and its siblings with it.
		return child != nil && (child.folder == nil || child.folder.complete)
	}
	if err := x.fill(ctx, f, dir, enough); err != nil {
		return nil, err
	}
	if !x.holds(func() bool { child = f.children[base]; return child != nil || f.complete || f.absent[base] }) {
		file, err := x.lookup(ctx, path.Join(dir, base))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		x.mu.Lock()
		child = f.settle(base, file, err == nil)
		x.mu.Unlock()
	}
	if child == nil {
		return nil, fs.ErrNotExist
	}
	return child, nil
}

// minHuge is a page of a listing.
const minHuge = 1000

func (x *Index) lookup(ctx context.Context, name string) (file File, err error) {
	err = x.client.Retry(ctx, func(ctx context.Context) (err error) {
		file, err = x.lister.Lookup(ctx, name)
		return err
	})
	return file, err
}

// holds evaluates a condition on the tree.
func (x *Index) holds(condition func() bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return condition()
}
