package remote

import (
	"context"
	"fmt"
	"path"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// maxPages bounds one listing, to four million entries at the usual page size. It also
// ends a listing whose cursors form a cycle.
const maxPages = 4096

// listings holds the progress of a folder's deep and shallow listings.
type listings struct {
	turn          parallel.Turn // held while a page of either is read
	deep, shallow cursor
	wanted        int // how many subfolders have needed a listing; guarded by [Index.mu]
}

// A cursor is how far a listing has been read.
type cursor struct {
	pages int
	next  string
}

func (c cursor) ended() bool { return c.pages > 0 && c.next == "" }

// fill lists a folder until it is complete, or until enough returns true. It calls
// enough with x.mu locked.
func (x *Index) fill(ctx context.Context, f *folder, dir string, enough func() bool) error {
	done := func() bool { return f.complete || enough() }
	x.mu.Lock()
	isDone := done()
	if !isDone && f.listings == nil {
		f.listings = &listings{}
		if f.parent != nil && f.parent.listings != nil {
			f.parent.listings.wanted++
		}
	}
	l := f.listings
	x.mu.Unlock()
	if isDone {
		return nil
	}
	return l.turn.Do(func() error {
		err := x.continueDeepListing(ctx, f.parent, path.Dir(dir))
		for err == nil && !x.holds(done) {
			err = x.readPage(ctx, f, dir, l.deep.pages == 0)
		}
		return err
	})
}

// continueDeepListing saves requests to a metered server. Once several subfolders of f
// have needed their own listing, the others probably will too, so it reads more of f's
// deep listing instead. A page holds about six shards, so that takes a sixth of the
// requests, although they cannot run in parallel.
//
// It reads at most one page for each subfolder, since separate listings would cost at
// least that. If the next page is in the disk cache, it does not wait for several
// subfolders.
func (x *Index) continueDeepListing(ctx context.Context, f *folder, dir string) error {
	const several = 4
	if x.metered == nil || f == nil || !x.holds(func() bool { return f.listings != nil }) {
		return nil
	}
	l := f.listings
	return l.turn.Do(func() (err error) {
		if l.deep.ended() || x.holds(func() bool { return l.wanted < several }) && !x.metered.HasCached(dir, l.deep.next) {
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

// readPage adds the next page of a folder's deep or shallow listing to the tree. It
// requires f.listings.turn.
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
		f.markComplete(deep)
	}
	return nil
}
