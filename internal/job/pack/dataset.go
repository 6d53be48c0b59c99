package pack

import (
	"errors"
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
	union   *calc.Layout // of its calculations, once planning has opened them all
}

// A calculation is a member of a [Dataset], encoded as a shard stores it.
type calculation struct {
	*omol.Encoded
	name   string // in its source
	calc   calc.Calc
	layout *calc.Layout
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
	c.name, c.calc, c.layout = d.Listing.Name(i), from, layout
	if column := d.typedNull(layout); column != nil {
		why := omol.Unfit(from, "has null for %s, which is %v in other calculations", column.Name, column.Kind)
		c.Encoded, err = e.EncodeGeneral(from, c.own, d.Path, why)
	} else {
		c.Encoded, err = e.Encode(from, c.own, d.Path)
	}
	if err != nil {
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

// typedNull returns the dataset's column for a null of an OMol25 layout, if that column is
// not of floats. Pack format 1 would store the null as a float, and so change the type.
func (d Dataset) typedNull(l *calc.Layout) *calc.Column {
	if d.union == nil || !l.IsOMol25 {
		return nil
	}
	for _, own := range l.Columns {
		if !own.IsNull {
			continue
		}
		if column := d.union.Column(own.Name); column != nil && column.Kind != calc.Float {
			return column
		}
	}
	return nil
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
