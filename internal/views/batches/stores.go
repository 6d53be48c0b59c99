package batches

import (
	"fmt"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/calcs"
	"github.com/shardfs/shardfs/views"
)

// maxMembers bounds a batch of calculations, whose members are all opened to
// find the size of one file.
const maxMembers = 1 << 16

// checkMembers refuses a batch whose open members the cache cannot keep. They would
// be opened again for each request, and held outside the memory budget.
func checkMembers(count, cacheSize int64) error {
	const alwaysAllowed = 4096
	switch needed := count * partHeapSize * cacheShare; {
	case count > maxMembers:
		return fmt.Errorf("a batch of %d calculations is over the limit of %d; lower --batch-size or --batch-budget", count, maxMembers)
	case count > alwaysAllowed && needed > cacheSize:
		return fmt.Errorf("a batch of %d calculations needs --cache-size %dMiB or more", count, (needed-1)>>20+1)
	}
	return nil
}

// A Store is a source of calculations under the name that the user knows it by. Sources has
// several paths if several sources have that name. Their calculations are batched together,
// in /batches/<Name>.
type Store struct {
	Name    string
	Sources []source.Path
}

// OfCalculations returns the batches of some stores. Each store is batched from the highest
// served tier that it has, and is indexed when its folder is first entered. all holds the
// calculations of every store.
func OfCalculations(all *calc.Store, files calcs.Options, stores []Store, opts Options) (*tree.View, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	view := &tree.View{}
	var describers []func() (tree.Summary, error)
	for _, store := range stores {
		tier, ok := store.highestTier(all, files.Tiers)
		if !ok {
			continue
		}
		place, top := "batches/"+store.Name, store.Sources[0]
		open := func(files calcs.Options) (*collator, error) {
			members, err := calcs.ListMembers(all, files, tier, store.sources())
			if err != nil {
				return nil, err
			}
			c, err := newCollator(members, opts, top.Cache())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", top, err)
			}
			return c, nil
		}
		load, modTime := parallel.Once(func() (*collator, error) { return open(files) }), all.Tier(tier).ModTime()
		whole := lazyEpochs(modTime, func() (*collator, error) { return open(files.Unfiltered()) })
		view.Grafts = append(view.Grafts, tree.Graft{Path: place, Node: tree.Narrowed(lazyEpochs(modTime, load), whole)})
		describers = append(describers, func() (tree.Summary, error) {
			c, err := load()
			if err != nil {
				return tree.Summary{}, err
			}
			inOrder, err := c.cutOf(ordered)
			facts := append([]tree.Fact{{Name: "tier", Value: tier}}, c.facts(inOrder)...)
			return tree.Summary{Path: place, Source: top.Source(), Facts: facts}, err
		})
	}
	view.Summarise = func() ([]tree.Summary, error) {
		summaries := make([]tree.Summary, len(describers))
		return summaries, parallel.For(len(describers), 1, func(i int) (err error) {
			summaries[i], err = describers[i]()
			return err
		})
	}
	return view, nil
}

func lazyEpochs(modTime time.Time, load func() (*collator, error)) views.Dir {
	return tree.Lazy(modTime, func() (views.Dir, error) {
		c, err := load()
		if err != nil {
			return nil, err
		}
		return c.epochs(c.inputs.And(c.members.Shape), c.folder), nil
	})
}

func (s Store) sources() []*source.Source {
	sources := make([]*source.Source, len(s.Sources))
	for i, top := range s.Sources {
		sources[i] = top.Source()
	}
	return sources
}

func (s Store) highestTier(all *calc.Store, served []string) (string, bool) {
	for _, tier := range slices.Backward(served) {
		if slices.ContainsFunc(s.sources(), all.Tier(tier).HasFolderIn) {
			return tier, true
		}
	}
	return "", false
}

// A collator makes the batches of one store.
type collator struct {
	schedule
	members *calcs.Members
	inputs  source.Inputs // what decides which members each batch has
	cache   *cache.Cache
	files   tree.Outline[item]
}

func newCollator(members *calcs.Members, opts Options, shared *cache.Cache) (*collator, error) {
	s, err := newSchedule(opts, members.Len(), shared)
	if err != nil {
		return nil, err
	}
	c := &collator{schedule: s, members: members, inputs: members.Inputs.And(source.Shape(s.opts)), cache: shared}
	c.addFiles()
	if opts.Budget == 0 {
		return c, checkMembers(min(opts.Size, members.Len()), shared.Capacity())
	}
	nbas, inputs, err := members.NBas()
	if err != nil {
		return nil, fmt.Errorf("--batch-budget: %w", err)
	}
	c.budget, c.inputs = newBudget(nbas, shared), c.inputs.And(inputs)
	return c, nil
}

// A batch is one batch of calculations.
type batch struct {
	*collator
	epoch         epoch
	number, count int64 // it is batch number of the epoch's count
	from, to      int64 // its positions in the epoch
}

func (c *collator) batch(e epoch, number int64) (batch, error) {
	bounds, err := c.cutOf(e)
	if err != nil {
		return batch{}, err
	}
	from, to := bounds.span(number, 1)
	return batch{c, e, number, bounds.count, from, to}, nil
}

// memberList returns the batch's calculations in order.
func (b batch) memberList() ([]calcs.Member, error) {
	rows, err := array.Values[int64](b.index(b.epoch, b.from, b.to))
	members := make([]calcs.Member, len(rows))
	for i, row := range rows {
		members[i] = b.members.At(row)
	}
	return members, err
}

// fromEach returns a result for each member of a batch. It asks for them
// together, since the members of a shuffled batch lie in many shards.
func fromEach[T any](b batch, get func(calcs.Member) (T, error)) ([]T, error) {
	members, err := b.memberList()
	if err != nil {
		return nil, err
	}
	results := make([]T, len(members))
	return results, parallel.For(len(members), parallel.IO, func(i int) (err error) {
		results[i], err = get(members[i])
		return err
	})
}
