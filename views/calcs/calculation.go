package calcs

import (
	"slices"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// calculations is the directory of a dataset's calculations.
type calculations struct {
	tree.Series
	view    *view
	listing *omol.Listing

	mu     sync.Mutex // guards recent
	recent [8]visit   // the last matrices that were opened, newest first
}

type visit struct {
	position int
	file     string
}

func (v *view) calculations(d *omol.Dataset, listing *omol.Listing) views.Dir {
	all := &calculations{view: v, listing: listing}
	all.Series = tree.Series{
		Time: d.ModTime(), Count: listing.Len(), OfDirs: true, Name: listing.Name, Position: listing.Find,
		Node: func(i int) (views.Node, error) { return all.calcDir(i), nil },
	}
	return all
}

func (all *calculations) calcDir(position int) *calcDir {
	calc := all.listing.Calc(position)
	return &calcDir{all: all, position: position, calc: calc, folder: all.view.files(calc.Shard.Layout)}
}

// walking notes that a file was opened, and reports whether its namesake in
// the calculation before was opened just now.
func (all *calculations) walking(position int, file string) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	follows := slices.Contains(all.recent[:], visit{position - 1, file})
	copy(all.recent[1:], all.recent[:])
	all.recent[0] = visit{position, file}
	return follows
}

// A calcDir is one calculation, or a folder inside it.
type calcDir struct {
	all      *calculations
	position int
	calc     omol.Calc
	folder   *folder
}

func (d *calcDir) ModTime() time.Time { return d.calc.Shard.ModTime() }
func (d *calcDir) Origin() string     { return d.calc.Origin() }
func (d *calcDir) Calc() omol.Calc    { return d.calc }

// Len settles the presence of all entries at once, as it precedes a listing
// and each may take several operations on a cold shard.
func (d *calcDir) Len() (int, error) {
	entries := d.folder.entries
	if d.folder.varies && d.calc.Shard.FirstVisit() {
		_ = parallel.For(len(entries), parallel.IO, func(i int) error { d.Entry(i); return nil })
	}
	return len(entries), nil
}

func (d *calcDir) Entry(i int) (views.Entry, bool) {
	e := &d.folder.entries[i]
	present, err := e.isPresent(d.calc)
	return views.Entry{Name: e.name, IsDir: e.folder != nil}, present || err != nil
}

func (d *calcDir) Find(name string) (int, error) { return d.folder.find(name) }

func (d *calcDir) Child(i int) (views.Node, error) {
	e := &d.folder.entries[i]
	if e.folder != nil {
		return &calcDir{all: d.all, position: d.position, calc: d.calc, folder: e.folder}, nil
	}
	if e.text != nil {
		text, modTime, err := e.text(d.calc)
		if err != nil {
			return nil, err
		}
		return tree.BytesFile(text, modTime), nil
	}
	a, err := e.open(d.calc)
	if err != nil {
		return nil, err
	}
	return d.arrayFile(e.name, a), nil
}

const (
	// minBanded is the size below which handing a matrix's bands to another core
	// costs more than filling them.
	minBanded   = 3 << 20
	minBandRows = 32
)

func (d *calcDir) arrayFile(name string, a omol.Array) views.File {
	cache := d.all.view.env.Cache
	file := tree.ArrayFile(cache, a, a.ModTime)
	file.OnRead = a.Retire
	switch {
	case a.WorkingSet > cache.Capacity()/2:
		file.UseFewBands()
	case a.WorkingSet > 0 && file.Size() < minBanded:
		file.Cache = nil
	case a.WorkingSet > 0:
		// Each band takes a run from every stored row, and runs should be long.
		file.BandSize = int(min(max(minBandRows*file.Size()/a.Shape()[0], 1<<20), cache.Capacity()/16))
	}
	if d.worthPrefetching(a) {
		file.OnOpen = func(closed <-chan struct{}) {
			walking := d.all.walking(d.position, name)
			parallel.Ahead(func() error {
				if err := a.Prefetch(closed); err != nil || !walking {
					return err
				}
				return d.prefetchNext(name)
			})
		}
	}
	return file
}

func (d *calcDir) worthPrefetching(a omol.Array) bool {
	return a.Prefetch != nil && a.WorkingSet <= d.all.view.env.Cache.Capacity()/2
}

// prefetchNext decodes the file of that name in the next calculation.
func (d *calcDir) prefetchNext(name string) error {
	if d.position+1 == d.all.listing.Len() {
		return nil
	}
	next := d.all.calcDir(d.position + 1)
	i, err := next.Find(name)
	if err != nil {
		return err
	}
	a, err := next.folder.entries[i].open(next.calc)
	// The file being read has the first claim on the cache.
	if err != nil || a.WorkingSet > d.all.view.env.Cache.Capacity()/8 {
		return err
	}
	return a.Prefetch(nil)
}
