package calcs

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/views"
)

// calculations is the directory of a dataset's calculations.
type calculations struct {
	tree.Series
	view    *view
	listing *omol.Listing

	readers sync.Map // a file's path to the *readahead.Runs of those who open it
}

func (v *view) calculations(d *omol.Dataset, listing *omol.Listing) views.Dir {
	all := &calculations{view: v, listing: listing}
	all.Series = tree.Series{
		Time: d.ModTime(), Count: listing.Len(), OfDirs: true, Name: listing.Name,
		Position: func(name string) (int, bool) {
			i, found := listing.Find(name)
			return i, found && (listing.Fault() == nil || listing.Calc(i).Shard.Fault() == nil)
		},
		Node: func(i int) (views.Node, error) { return all.calcDir(i), nil },
	}
	return all
}

func (all *calculations) calcDir(position int) *calcDir {
	calc := all.listing.Calc(position)
	return &calcDir{all: all, position: position, calc: calc, folder: all.view.files(calc.Shard.Layout)}
}

// walking notes that a file was opened, and reports whether the file of that
// name in the calculation before was opened just now.
func (all *calculations) walking(position int, file string) bool {
	runs, ok := all.readers.Load(file)
	if !ok {
		runs, _ = all.readers.LoadOrStore(file, new(readahead.Runs))
	}
	return runs.(*readahead.Runs).Step(int64(position))
}

// A calcDir is one calculation, or a folder inside it.
type calcDir struct {
	all      *calculations
	position int
	calc     omol.Calc
	folder   *folder
	// listed is set by Len, and says which of the folder's entries are present.
	listed atomic.Pointer[[]bool]
}

func (d *calcDir) ModTime() time.Time { return d.calc.Shard.Inputs().SourceTime() }
func (d *calcDir) Origin() string     { return d.calc.Origin() }
func (d *calcDir) Calc() omol.Calc    { return d.calc }

// SetVersion makes the files of a calculation a set.
func (d *calcDir) SetVersion() source.Digest {
	if d.folder.isNested {
		return 0
	}
	return d.calc.Version().And(d.all.view.shape).Portable()
}

// Unfiltered returns the calculation with every file that it can have.
func (d *calcDir) Unfiltered() views.Dir {
	return &calcDir{all: d.all, position: d.position, calc: d.calc, folder: d.all.view.folderOf(d.calc.Shard.Layout, true)}
}

// Len finds out which entries are present, because Entry cannot report that the
// source did not answer. On a cold shard each may take several operations, so
// they are then asked for together.
func (d *calcDir) Len() (int, error) {
	entries := d.folder.entries
	if d.listed.Load() != nil || !d.folder.varies && !d.calc.Shard.IsPartial() {
		return len(entries), nil
	}
	listed, workers := make([]bool, len(entries)), 1
	if d.calc.Shard.FirstVisit() {
		workers = parallel.IO
	}
	err := parallel.For(len(entries), workers, func(i int) (err error) {
		listed[i], err = d.isListed(i)
		return err
	})
	if err != nil {
		return 0, err
	}
	d.listed.Store(&listed)
	return len(entries), nil
}

// isListed counts a damaged entry as present, so that it fails rather than goes missing.
func (d *calcDir) isListed(i int) (bool, error) {
	present, err := d.folder.entries[i].isPresent(d.calc)
	if source.IsTemporary(err) {
		return true, err
	}
	return present || err != nil, nil
}

func (d *calcDir) Entry(i int) (views.Entry, bool) {
	e := &d.folder.entries[i]
	entry := views.Entry{Name: e.name, IsDir: e.folder != nil}
	if listed := d.listed.Load(); listed != nil {
		return entry, (*listed)[i]
	}
	listed, _ := d.isListed(i) // Child meets the same error
	return entry, listed
}

func (d *calcDir) Find(name string) (int, error) { return d.folder.find(name) }

func (d *calcDir) Child(i int) (views.Node, error) {
	e := &d.folder.entries[i]
	if e.folder != nil {
		if present, err := e.isPresent(d.calc); source.IsTemporary(err) || err == nil && !present {
			return nil, cmp.Or(err, views.ErrNotFound)
		}
		return &calcDir{all: d.all, position: d.position, calc: d.calc, folder: e.folder}, nil
	}
	file, err := d.openFile(e)
	if err != nil {
		return nil, err
	}
	shape := d.all.view.shape
	if d.all.listing.IsContested(d.position) {
		shape = shape.And(d.calc.Version())
	}
	return tree.WithInputs(file, shape), nil
}

func (d *calcDir) openFile(e *entry) (tree.Made, error) {
	if e.file != nil {
		return e.openFile(d.calc)
	}
	a, err := e.open(d.calc)
	if err != nil {
		return nil, err
	}
	return d.arrayFile(e.path, a), nil
}

const (
	// minBanded is the size below which handing a matrix's bands to another core
	// costs more than filling them.
	minBanded   = 3 << 20
	minBandRows = 32
)

// ChooseBands sets the size of a file's bands, given the largest array in it.
func ChooseBands(file *tree.File, a omol.Array) {
	switch capacity := file.Cache.Capacity(); {
	case a.WorkingSet > capacity/2:
		file.UseFewBands()
	case a.WorkingSet > 0 && file.Size() < minBanded:
		file.BandSize = readahead.NoBands
	case a.WorkingSet > 0:
		// Each band takes a run from every stored row, and runs should be long.
		file.BandSize = int(min(max(minBandRows*dataSize(a)/a.Shape()[0], 1<<20), capacity/16))
	}
}

func (d *calcDir) arrayFile(path string, a omol.Array) tree.Made {
	cache := d.calc.Shard.Cache()
	file := tree.ArrayFile(cache, a, a.Inputs)
	file.OnRead = a.Retire
	ChooseBands(file, a)
	if d.worthPrefetching(a) {
		file.OnOpen = func(closed <-chan struct{}) {
			walking := d.all.walking(d.position, path)
			cache.Ahead(func() error {
				if err := a.Prefetch(closed); err != nil || !walking {
					return err
				}
				return d.prefetchNext(path)
			})
		}
	}
	if a.Check != nil {
		return checkedFile{file, a.Check}
	}
	return file
}

func (d *calcDir) worthPrefetching(a omol.Array) bool {
	return a.Prefetch != nil && a.WorkingSet <= d.calc.Shard.Cache().Capacity()/2
}

// prefetchNext decodes the file at that path in the next calculation.
func (d *calcDir) prefetchNext(path string) error {
	if d.position+1 == d.all.listing.Len() {
		return nil
	}
	next := d.all.calcDir(d.position + 1)
	e := next.folder.at(path)
	if err := next.calc.Shard.Fault(); e == nil || err != nil {
		return err
	}
	a, err := e.open(next.calc)
	// The file being read has the first claim on the cache.
	if err != nil || a.WorkingSet > d.calc.Shard.Cache().Capacity()/8 {
		return err
	}
	if err := a.Prefetch(nil); err != nil || a.Check == nil {
		return err
	}
	return a.Check()
}
