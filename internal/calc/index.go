package calc

import (
	"fmt"
	"hash/maphash"
	"log/slog"
	"math/bits"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/simd"
)

// maxCalculations is the most that one dataset may hold.
const maxCalculations = 1 << 27

// Names is a list of strings stored in one buffer, so that the garbage collector has
// no pointer to scan for each.
type Names struct {
	Text string
	Ends []uint32 // of each name in Text
}

// JoinNames stores texts as [Names]. Their total length must be under 4 GiB.
func JoinNames(texts []string) Names {
	ends, size := make([]uint32, len(texts)), 0
	for i, text := range texts {
		size += len(text)
		ends[i] = uint32(size)
	}
	return Names{strings.Join(texts, ""), ends}
}

// NamesOf returns the names of the calculations with these ids.
func NamesOf(ids []string) Names {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = filename.Of(id)
	}
	return JoinNames(names)
}

// Len returns the number of names.
func (n Names) Len() int { return len(n.Ends) }

// At returns name i.
func (n Names) At(i int) string {
	if i == 0 {
		return n.Text[:n.Ends[0]]
	}
	return n.Text[n.Ends[i-1]:n.Ends[i]]
}

// An index gives each calculation of a dataset a position and a unique name.
type index struct {
	shards  []*Shard // none is empty
	starts  []int    // the position of each shard's first row
	count   int
	layouts func() ([]*Layout, error)
	renamed map[int]string // the new names of duplicates, by position
	// contested has the positions of all calculations whose name clashes with another
	// name, including the calculation that keeps it.
	contested map[int]bool

	// slots is an open-addressed hash table of the names. The high 32 bits of a slot
	// are those of the name's hash, and the low 32 bits are its position plus one. An
	// empty slot is 0.
	slots []uint64
	seed  maphash.Seed
}

// newIndex gives each calculation a unique name. No calculation gets a name that is
// in reserved.
func newIndex(found []Finding, reserved map[string]bool, log *slog.Logger) (*index, error) {
	x := &index{renamed: make(map[int]string), contested: make(map[int]bool), seed: maphash.MakeSeed()}
	x.layouts = parallel.Once(x.readLayouts)
	for _, f := range found {
		s := f.Shard
		if s == nil || s.Len() == 0 {
			continue
		}
		x.shards, x.starts = append(x.shards, s), append(x.starts, x.count)
		x.count += s.Len()
		if x.count > maxCalculations {
			return nil, fmt.Errorf("%s: takes its dataset over the limit of %d calculations", s.Dir, maxCalculations)
		}
	}
	x.slots = make([]uint64, 1<<bits.Len(uint(x.count+x.count/3)))
	// Touch the table with a write first. Otherwise each fresh page would fault twice:
	// for a read, and then for a write.
	clear(x.slots)
	for i, s := range x.shards {
		x.nameShard(s, x.starts[i], reserved, log)
	}
	return x, nil
}

func (x *index) nameShard(s *Shard, start int, reserved map[string]bool, log *slog.Logger) {
	renamed, example := 0, ""
	isTaken := func(name string) bool { _, found := x.find(name); return found || reserved[name] }
	for row := range s.Len() {
		// Nearly every probe misses the processor's cache. Prefetching the slot of a
		// later name overlaps those misses.
		if ahead := row + 16; ahead < s.Len() {
			slot := maphash.String(x.seed, s.Names.At(ahead)) & uint64(len(x.slots)-1)
			simd.Prefetch(&x.slots[slot])
		}
		name := s.Names.At(row)
		if !reserved[name] && x.assign(name, start+row) {
			continue
		}
		if first, found := x.find(name); found {
			x.contested[first] = true
		}
		x.contested[start+row] = true
		name = filename.Free(fmt.Sprintf("%s~%s.%d", name, s.Name, row), isTaken)
		x.assign(name, start+row)
		x.renamed[start+row] = name
		renamed++
		if renamed == 1 {
			example = name
		}
	}
	if renamed > 0 {
		log.Warn("renamed calculations with duplicate names", "shard", s.Dir.String(), "count", renamed, "first", example)
	}
}

// assign gives name to a position, unless it is taken.
func (x *index) assign(name string, position int) bool {
	slot, tag := x.probe(name)
	if *slot != 0 {
		return false
	}
	*slot = tag | uint64(position+1)
	return true
}

func (x *index) find(name string) (position int, ok bool) {
	if x.count == 0 {
		return 0, false
	}
	slot, _ := x.probe(name)
	return int(uint32(*slot)) - 1, *slot != 0
}

// probe returns the slot that holds name, or the empty one where it belongs.
func (x *index) probe(name string) (slot *uint64, tag uint64) {
	const tagMask = 0xffffffff << 32
	hash := maphash.String(x.seed, name)
	for i := hash; ; i++ {
		slot = &x.slots[i&uint64(len(x.slots)-1)]
		if *slot == 0 || *slot&tagMask == hash&tagMask && x.name(int(uint32(*slot))-1) == name {
			return slot, hash & tagMask
		}
	}
}

func (x *index) calc(position int) Calc {
	i, exact := slices.BinarySearch(x.starts, position)
	if !exact {
		i--
	}
	return Calc{Shard: x.shards[i], Row: position - x.starts[i]}
}

func (x *index) name(position int) string {
	if name, ok := x.renamed[position]; ok {
		return name
	}
	c := x.calc(position)
	return c.Shard.Names.At(c.Row)
}

func (x *index) readLayouts() (distinct []*Layout, err error) {
	found, seen := make([][]*Layout, len(x.shards)), make(map[*Layout]bool)
	runs := (&Listing{index: x, all: true}).Runs(0, x.count) // one for each shard
	err = ForEachRun("scanning", runs, 2*parallel.Cores, func(i int) (err error) {
		found[i], err = x.shards[i].Layouts()
		return err
	})
	for _, layout := range slices.Concat(found...) {
		if !seen[layout] {
			seen[layout], distinct = true, append(distinct, layout)
		}
	}
	return distinct, err
}
