package batches

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/calcs"
	"github.com/shardfs/shardfs/views"
)

// An item is a file that a batch may have.
type item struct {
	open func(batch) (views.File, error)
	// needs is a path in a calculation. A batch has the item if any of its members has that
	// file. If needs is empty, every batch has the item.
	needs string
}

// A batchDir is a batch of calculations, or a folder inside it.
type batchDir struct {
	batch    batch
	contents *tree.Outline[item]
	listed   tree.Presence
}

func (c *collator) folder(e epoch, number int64) (views.Dir, error) {
	b, err := c.batch(e, number)
	return &batchDir{batch: b, contents: &c.files}, err
}

func (d *batchDir) ModTime() time.Time { return d.batch.inputs.SourceTime() }

// Origin implements [tree.Bound]. A reader that keeps the folder open across a refresh must
// not get the offsets of one list of calculations and the data of another.
func (d *batchDir) Origin() string {
	members, err := d.batch.memberList()
	digest := sha256.New()
	for _, member := range members {
		digest.Write([]byte(member.Origin() + "\n"))
	}
	return fmt.Sprintf("%x %v", digest.Sum(nil), err)
}

// isIn reports whether a batch of some members has the i-th entry.
func (d *batchDir) isIn(members []calcs.Member, i int) (bool, error) {
	for it := range d.contents.Slots[i].Files {
		if it.needs == "" {
			return true, nil
		}
		for _, member := range members {
			if has, err := member.Has(it.needs); has || err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

func (d *batchDir) Len() (int, error) {
	members, err := d.batch.memberList()
	if err != nil {
		return 0, err
	}
	count := len(d.contents.Slots)
	return count, d.listed.Load(count, parallel.IO, func(i int) (bool, error) { return d.isIn(members, i) })
}

func (d *batchDir) isPresent(i int) (bool, error) {
	members, err := d.batch.memberList()
	if err != nil {
		return true, err
	}
	return d.isIn(members, i)
}

func (d *batchDir) Entry(i int) (views.Entry, bool) {
	listed, _ := d.listed.Has(i, d.isPresent) // Child will report the error
	return d.contents.Slots[i].Entry(), listed
}

func (d *batchDir) Find(name string) (int, error) { return d.contents.Find(name) }

func (d *batchDir) Child(i int) (views.Node, error) {
	slot := &d.contents.Slots[i]
	if slot.Folder == nil {
		return slot.File.open(d.batch)
	}
	if listed, err := d.listed.Has(i, d.isPresent); err != nil || !listed {
		return nil, cmp.Or(err, views.ErrNotFound)
	}
	return &batchDir{batch: d.batch, contents: slot.Folder}, nil
}
