package calcs

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/views"
)

// calculations is the directory of a dataset's calculations.
type calculations struct {
	tree.Series
	view    *view
	listing *calc.Listing

	lookaheads sync.Map // from a file's path to its *readahead.Lookahead
}

func (v *view) calculations(d *calc.Dataset, listing *calc.Listing) (views.Dir, error) {
	all := &calculations{view: v, listing: listing}
	all.Series = tree.Series{
		Time: d.ModTime(), Count: listing.Len(), OfDirs: true, Name: listing.Name,
		Position: func(name string) (int, bool) {
			i, found := listing.Find(name)
			return i, found && (listing.Fault() == nil || listing.Calc(i).Shard.Fault == nil)
		},
		Node: all.calcDir,
	}
	return all, nil
}

func (all *calculations) calcDir(position int) (views.Node, error) {
	c := all.listing.Calc(position)
	version, err := c.Version()
	if err != nil {
		return nil, err
	}
	return &calcDir{all: all, position: position, calc: c, version: version, files: all.view}, nil
}

// A calcDir is the directory of one calculation, or a folder inside it.
type calcDir struct {
	all      *calculations
	position int
	calc     calc.Calc
	version  source.Inputs
	// files is the view that decides which files the calculation shows. That needs the
	// calculation's layout, which may have to be read, so it is put off until the directory is
	// entered. A folder inside a calculation has nested set instead.
	files  *view
	nested *folder
	listed tree.Presence
	// loaded is set once the folder is known, so that Entry cannot fail to find it.
	loaded atomic.Pointer[folder]
}

func (d *calcDir) ModTime() time.Time { return d.version.SourceTime() }
func (d *calcDir) Origin() string     { return d.calc.Shard.Origin(d.calc.Row) }
func (d *calcDir) Calc() calc.Calc    { return d.calc }

// SetVersion makes the files of a calculation a set.
func (d *calcDir) SetVersion() source.Digest {
	if d.nested != nil {
		return 0
	}
	return d.version.And(d.all.view.shape).Portable()
}

// Unfiltered returns the calculation with every file that it can have.
func (d *calcDir) Unfiltered() views.Dir {
	return &calcDir{all: d.all, position: d.position, calc: d.calc, version: d.version, files: d.all.view.unfiltered}
}

func (d *calcDir) folder() (*folder, error) {
	if f := cmp.Or(d.nested, d.loaded.Load()); f != nil {
		return f, nil
	}
	f, err := d.files.filesOf(d.calc)
	if err == nil {
		d.loaded.Store(f)
	}
	return f, err
}

// Len also finds out which optional entries are present. The first time in a shard it checks
// them in parallel, since each check may take several storage operations.
func (d *calcDir) Len() (int, error) {
	f, err := d.folder()
	if err != nil {
		return 0, err
	}
	if !d.calc.Shard.IsPartial() && !slices.ContainsFunc(f.Slots, func(s tree.Slot[entry]) bool { return s.File.Present != nil }) {
		return len(f.Slots), nil
	}
	workers := 1
	if d.calc.Shard.IsFirstUse(calc.OfListing) {
		workers = parallel.IO
	}
	return len(f.Slots), d.listed.Load(len(f.Slots), workers, d.isPresent)
}

// isPresent reports whether slot i is present. d.folder must have succeeded before.
func (d *calcDir) isPresent(i int) (bool, error) {
	return isPresent(&cmp.Or(d.nested, d.loaded.Load()).Slots[i], d.calc)
}

func (d *calcDir) Entry(i int) (views.Entry, bool) {
	f, err := d.folder()
	if err != nil {
		return views.Entry{}, false
	}
	listed, _ := d.listed.Has(i, d.isPresent) // Child will report the error
	return f.Slots[i].Entry(), listed
}

func (d *calcDir) Find(name string) (int, error) {
	f, err := d.folder()
	if err != nil {
		return 0, err
	}
	return f.Find(name)
}

func (d *calcDir) Child(i int) (views.Node, error) {
	f, err := d.folder()
	if err != nil {
		return nil, err
	}
	slot := &f.Slots[i]
	if slot.Folder != nil {
		if listed, err := d.listed.Has(i, d.isPresent); err != nil || !listed {
			return nil, cmp.Or(err, views.ErrNotFound)
		}
		return &calcDir{all: d.all, position: d.position, calc: d.calc, version: d.version, nested: slot.Folder}, nil
	}
	file, check, err := d.openFile(&slot.File)
	if err != nil {
		return nil, err
	}
	// Another calculation may get this name later, and its files must then count as changed.
	if d.all.listing.HasNameClash(d.position) {
		file.From = file.From.And(d.version)
	}
	if check != nil {
		return checkedFile{file, check}, nil
	}
	return file, nil
}

func (d *calcDir) openFile(e *entry) (_ *tree.File, check func() error, _ error) {
	if e.Array != nil {
		a, err := e.open(d.calc)
		if err != nil {
			return nil, nil, err
		}
		return d.arrayFile(e.Path, a), a.Check, nil
	}
	text, err := e.openText(d.calc)
	file := &tree.File{Content: text.Content, From: text.Inputs, Loss: text.Loss}
	if !text.InMemory {
		file.Cache = d.calc.Shard.Cache()
	}
	return file, text.Check, err
}

// A checkedFile opens only if a check passes, such as that of its order of basis functions.
// The check is put off until Open so that a listing need not read orbitals.
type checkedFile struct {
	tree.Made
	check func() error
}

// Open opens the file first, so that its prefetching runs beside the check.
func (f checkedFile) Open() (views.Handle, error) {
	handle, err := f.Made.Open()
	if err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		handle.Close()
		return nil, err
	}
	return handle, nil
}

func (d *calcDir) arrayFile(path string, a calc.Array) *tree.File {
	file := tree.ArrayFile(d.calc.Shard.Cache(), a, a.Inputs)
	file.FitBands(a, a.WorkingSet)
	if a.Retire != nil {
		file.OnFinish = func() { a.Retire(false) }
	}
	if a.Prefetch != nil && a.WorkingSet <= file.Cache.Capacity()/2 {
		file.OnOpen = func(closed <-chan struct{}) {
			lookahead, _ := d.all.lookaheads.LoadOrStore(path, new(readahead.Lookahead))
			list := readahead.List{Cache: file.Cache, Len: int64(d.all.listing.Len()), Preparation: func(position int64) (readahead.Preparation, error) {
				return d.all.preparation(int(position), path)
			}}
			opened := readahead.Preparation{Size: a.WorkingSet, Decode: func() error { return a.Prefetch(closed) }}
			lookahead.(*readahead.Lookahead).Opened(list, int64(d.position), opened)
		}
	}
	return file
}

// preparation returns the readahead steps for the array at path in the calculation at
// position.
func (all *calculations) preparation(position int, path string) (readahead.Preparation, error) {
	c := all.listing.Calc(position)
	if c.Shard.Fault != nil {
		return readahead.Preparation{}, c.Shard.Fault
	}
	a, _, err := Member{view: all.view, calc: c}.Array(path)
	return readahead.Preparation{Size: a.WorkingSet, Download: a.Download, Decode: a.Prepare}, err
}
