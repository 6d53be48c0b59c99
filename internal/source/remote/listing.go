package remote

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// maxPages bounds one listing, which at the usual size of a page has four
	// million entries. It also ends one that goes round in circles.
	maxPages = 4096
	// maxNameLength is that of a path on Linux.
	maxNameLength = 4096
)

// A node is a file or a folder. It never changes which.
type node struct {
	file   *File // without its name
	folder *folder
}

// A folder is what the listings have shown of one so far.
type folder struct {
	parent   *folder
	children map[string]*node
	absent   map[string]bool // names that were looked up one by one
	complete bool            // children has all that there is
	// isEmptyRoot means that the root is a folder, although it has no entries.
	isEmptyRoot bool
	// listings is nil until the folder itself is listed, which most never are.
	listings *listings
}

// listings are the two ways to list a folder.
type listings struct {
	turn          parallel.Turn // is taken while either is read
	deep, shallow cursor
	wanted        int // subfolders that needed a listing; guarded by [Index.mu]
}

// A cursor is how far a listing has been read.
type cursor struct {
	pages int
	next  string
}

func (c cursor) ended() bool { return c.pages > 0 && c.next == "" }

// fill lists a folder until it is complete, or enough is true.
func (x *Index) fill(ctx context.Context, f *folder, dir string, enough func() bool) error {
	var l *listings
	done := func() bool { return f.complete || enough() }
	if x.holds(func() bool {
		if !done() && f.listings == nil {
			f.listings = &listings{}
			if f.parent != nil && f.parent.listings != nil {
				f.parent.listings.wanted++
			}
		}
		l = f.listings
		return done()
	}) {
		return nil
	}
	return l.turn.Do(func() error {
		err := x.shareListing(ctx, f.parent, path.Dir(dir))
		for err == nil && !x.holds(done) {
			err = x.readPage(ctx, f, dir, l.deep.pages == 0)
		}
		return err
	})
}

// shareListing goes on with the deep listing of a folder once several of its
// subfolders have needed one, since then the others will too. A page holds about
// six shards, so that takes a sixth of the requests, but one after the other. It
// stops at as many pages as the subfolders would take at the least. If an
// earlier run has gone this way, it is taken from the first subfolder on.
func (x *Index) shareListing(ctx context.Context, f *folder, dir string) error {
	const several = 4
	if x.metered == nil || f == nil || !x.holds(func() bool { return f.listings != nil }) {
		return nil
	}
	l := f.listings
	return l.turn.Do(func() (err error) {
		if l.deep.ended() || x.holds(func() bool { return l.wanted < several }) && !x.metered.HasKept(dir, l.deep.next) {
			return nil
		}
		for budget := min(x.countSubfolders(f), maxPages); err == nil && !l.deep.ended() && l.deep.pages < budget; {
			err = x.readPage(ctx, f, dir, true)
		}
		return err
	})
}

func (x *Index) countSubfolders(f *folder) (n int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, child := range f.children {
		if child.folder != nil {
			n++
		}
	}
	return n
}

// readPage adds the next page of one of a folder's listings to the tree. It
// needs the turn of those.
func (x *Index) readPage(ctx context.Context, f *folder, dir string, deep bool) error {
	at := &f.listings.shallow
	if deep {
		at = &f.listings.deep
	}
	if at.pages >= maxPages {
		return fmt.Errorf("its listing is over the limit of %d pages", maxPages)
	}
	var (
		files []File
		next  string
	)
	err := x.client.Retry(ctx, func(ctx context.Context) (err error) {
		files, next, err = x.lister.Page(ctx, dir, deep, at.next)
		return err
	})
	if err != nil {
		return err
	}
	if next != "" && next == at.next {
		return fmt.Errorf("page %d of its listing leads to itself", at.pages+1)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, file := range files {
		if problem := f.add(dir, file); problem != "" {
			x.client.Log.Warn("passed over an entry of a listing, since "+problem, "folder", x.lister.Locate(dir), "entry", file.Name)
		}
	}
	if at.pages, at.next = at.pages+1, next; at.ended() {
		f.finish(deep)
	}
	return nil
}

// The methods below need [Index.mu].

// add enters a file or folder below f, whose name is dir, or says why it cannot.
// What was entered first stays, so that a store describes a name in one way only.
func (f *folder) add(dir string, file File) (problem string) {
	below, isBelow := file.Name, true
	if dir != "." {
		below, isBelow = strings.CutPrefix(file.Name, dir+"/")
	}
	switch {
	case file.IsDir && file.Name == dir:
		return ""
	case !isBelow || below == "." || !fs.ValidPath(below) || strings.ContainsRune(below, 0) || len(below) > maxNameLength:
		return "its name is no path in that folder"
	case file.Size < 0:
		return "its size is negative"
	}
	for {
		base, rest, isAbove := strings.Cut(below, "/")
		entry := file
		entry.IsDir = isAbove || file.IsDir
		child := f.children[base]
		if child == nil && !f.complete {
			child = f.settle(base, entry, true)
		}
		switch {
		case child == nil: // it is newer than this version of the folder
			return ""
		case entry.IsDir != (child.folder != nil):
			return "a file and a folder have the same name"
		case !isAbove:
			return ""
		}
		f, below = child.folder, rest
	}
}

// settle records whether f has an entry, unless that is known, and returns the
// entry or nil.
func (f *folder) settle(base string, file File, exists bool) *node {
	if f.children[base] != nil || f.absent[base] {
		return f.children[base]
	}
	base = strings.Clone(base) // or it would keep the whole path in memory
	if !exists {
		if f.absent == nil {
			f.absent = make(map[string]bool)
		}
		f.absent[base] = true
		return nil
	}
	n := &node{}
	if file.IsDir {
		n.folder = &folder{parent: f}
	} else {
		file.Name, n.file = "", &file
	}
	if f.children == nil {
		f.children = make(map[string]*node)
	}
	f.children[base] = n
	return n
}

// finish marks a folder as complete, and with deep all those below it.
func (f *folder) finish(deep bool) {
	f.complete = true
	for _, child := range f.children {
		if deep && child.folder != nil {
			child.folder.finish(true)
		}
	}
}
