package batches

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
	"github.com/shardfs/shardfs/views/calcs"
)

// contents are the entries that a folder may have, in any batch of a store.
type contents []*item

// An item is a file that a batch may have, or a folder of them.
type item struct {
	name string
	// needs are paths in a calculation. The item is in the batches where some
	// member has one of them, or in all if there are none.
	needs  []string
	open   func(batch) (views.File, error) // nil for a folder
	inside contents
}

func (c contents) find(name string) int {
	return slices.IndexFunc(c, func(it *item) bool { return it.name == name })
}

// add adds a file, and the folders on the way to it.
func (c *contents) add(path string, open func(batch) (views.File, error), needs ...string) {
	name, rest, nested := strings.Cut(path, "/")
	if !nested {
		*c = append(*c, &item{name: name, needs: needs, open: open})
		return
	}
	if c.find(name) < 0 {
		*c = append(*c, &item{name: name})
	}
	folder := (*c)[c.find(name)]
	folder.needs = slices.Compact(append(folder.needs, needs...))
	folder.inside.add(rest, open, needs...)
}

// isIn counts a damaged file as present, so that it fails rather than goes missing.
func (it *item) isIn(members []calcs.Member) (bool, error) {
	for _, member := range members {
		for _, path := range it.needs {
			if has, err := member.Has(path); source.IsTemporary(err) {
				return true, err
			} else if has || err != nil {
				return true, nil //nolint:nilerr // the damage is reported when the file is looked up
			}
		}
	}
	return it.needs == nil, nil
}

// A batchDir is a batch of calculations, or a folder inside it.
type batchDir struct {
	batch    batch
	contents contents
	// listed is set by Len, and says which of the contents are present.
	listed atomic.Pointer[[]bool]
}

func (c *collator) folder(e epoch, b int64) views.Dir {
	return &batchDir{batch: batch{c, e, b}, contents: c.files}
}

func (d *batchDir) ModTime() time.Time { return d.batch.inputs.SourceTime() }

// Origin implements [tree.Bound], so that a reader who holds the folder over a
// refresh cannot get the offsets of some calculations and the numbers of others.
func (d *batchDir) Origin() string {
	members, err := d.batch.memberList()
	digest := sha256.New()
	for _, member := range members {
		digest.Write([]byte(member.Origin() + "\n"))
	}
	return fmt.Sprintf("%x %v", digest.Sum(nil), err)
}

// Len finds out which entries are present, because Entry cannot report that the
// source did not answer.
func (d *batchDir) Len() (int, error) {
	if d.listed.Load() != nil {
		return len(d.contents), nil
	}
	members, err := d.batch.memberList()
	if err != nil {
		return 0, err
	}
	listed := make([]bool, len(d.contents))
	err = parallel.For(len(listed), parallel.IO, func(i int) (err error) {
		listed[i], err = d.contents[i].isIn(members)
		return err
	})
	if err != nil {
		return 0, err
	}
	d.listed.Store(&listed)
	return len(listed), nil
}

func (d *batchDir) isListed(i int) (bool, error) {
	if listed := d.listed.Load(); listed != nil {
		return (*listed)[i], nil
	}
	members, err := d.batch.memberList()
	if err != nil {
		return true, err
	}
	return d.contents[i].isIn(members)
}

func (d *batchDir) Entry(i int) (views.Entry, bool) {
	listed, _ := d.isListed(i) // Child meets the same error
	return views.Entry{Name: d.contents[i].name, IsDir: d.contents[i].open == nil}, listed
}

func (d *batchDir) Find(name string) (int, error) {
	if i := d.contents.find(name); i >= 0 {
		return i, nil
	}
	return 0, views.ErrNotFound
}

func (d *batchDir) Child(i int) (views.Node, error) {
	it := d.contents[i]
	if it.open != nil {
		return it.open(d.batch)
	}
	if listed, err := d.isListed(i); err != nil {
		return nil, err
	} else if !listed {
		return nil, views.ErrNotFound
	}
	return &batchDir{batch: d.batch, contents: it.inside}, nil
}
