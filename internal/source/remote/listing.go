package remote

import (
	"context"
	"fmt"
	"path"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// maxPages bounds one listing, which at the usual size of a page has four million
// entries. It also ends one that goes round in circles.
const maxPages = 4096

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
	if files, err = checkPage(dir, files, deep); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, file := range files {
		f.add(file, false)
	}
	at.pages, at.next = at.pages+1, next
	if at.ended() {
		f.finish(deep)
	}
	return nil
}
