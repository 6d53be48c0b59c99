package pack

import (
	"errors"
	"fmt"
	"sync"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/derive"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A Dataset is a list of calculations that are packed into one folder.
type Dataset struct {
	Path    string // below the tier
	Listing *calc.Listing
}

// A calculation is a member of a [Dataset], encoded as a shard stores it.
type calculation struct {
	*omol.Encoded
	name string // in its source
	calc calc.Calc
	// own are the quantities to store. copies are the source's copies of files that shardfs
	// computes, such as geometry.xyz in an export. Those are checked, but not stored.
	own    []calc.Quantity
	copies []derive.File
}

// An encoder opens the calculations of datasets. Each is opened once for planning and
// again for writing, so that only the shards being written are held in memory.
type encoder struct {
	omol.Encoder
	splits sync.Map // caches own and copies for each *calc.Layout, as a calculation
	unions sync.Map // caches the union of the layouts for each *calc.Listing
}

func (e *encoder) open(d Dataset, i int) (*calculation, error) {
	from := d.Listing.Calc(i)
	layout, err := from.Layout()
	if err != nil {
		return nil, err
	}
	split, isKnown := e.splits.Load(layout)
	if !isKnown {
		var fresh calculation
		fresh.own, fresh.copies = derive.Split(layout)
		split, _ = e.splits.LoadOrStore(layout, fresh)
	}
	c := split.(calculation)
	c.name, c.calc = d.Listing.Name(i), from
	if c.Encoded, err = e.encode(d, &c, layout); err != nil {
		return nil, err
	}
	for _, copied := range c.copies {
		stored, err := from.Array(copied.Path)
		if err != nil {
			return nil, err
		}
		c.Inputs = c.Inputs.And(stored.Inputs)
	}
	return &c, nil
}

// encode is [omol.Encoder.Encode], except that it keeps a null out of pack format 1 if its
// key is no float in the rest of the dataset. That format would store it as one.
func (e *encoder) encode(d Dataset, c *calculation, layout *calc.Layout) (*omol.Encoded, error) {
	for _, column := range layout.Columns {
		if !column.IsNull || !layout.IsOMol25 {
			continue
		}
		union, err := e.union(d.Listing)
		if err != nil {
			return nil, err
		}
		if others := union.Column(column.Name); others != nil && others.Kind != calc.Float {
			why := c.calc.Errorf("has null for %s, which is %v in other calculations", column.Name, others.Kind)
			return e.EncodeGeneral(c.calc, c.own, d.Path, fmt.Errorf("%w, so %w", why, omol.ErrNotFormat1))
		}
	}
	return e.Encode(c.calc, c.own, d.Path)
}

func (e *encoder) union(listing *calc.Listing) (*calc.Layout, error) {
	if union, isKnown := e.unions.Load(listing); isKnown {
		return union.(*calc.Layout), nil
	}
	layouts, err := listing.Layouts()
	if err != nil {
		return nil, err
	}
	union, _ := e.unions.LoadOrStore(listing, calc.Union(layouts))
	return union.(*calc.Layout), nil
}

// checkCopies fails if the source has a computed file with other content than the
// store will serve. Otherwise packing would lose an edit, and a model's predictions
// under e3nn/ would come back as the truth.
func (e *encoder) checkCopies(c *calculation) error {
	for _, copied := range c.copies {
		err := copied.Check(c.calc)
		if errors.Is(err, derive.ErrEdited) {
			err = e.Log.LeaveOut("this file", omission.Unmet(err))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
