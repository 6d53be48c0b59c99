package cells

import (
	"cmp"
	"errors"
	"math"
	"math/bits"
	"slices"
)

// tokens are a cell's most expressed genes, highest first, and then padding. A
// padding token has the value 0, and its gene is the size of the vocabulary.
type tokens struct {
	genes  []int32
	values []float32
}

// A tokeniser turns counts into tokens. It holds scratch buffers, so it is not safe
// for concurrent use.
//
// A cell has thousands of counts but only dozens of distinct ones. So the genes are
// grouped by count, and only the groups need a logarithm and sorting.
type tokeniser struct {
	librarySize float32
	expressed   []expressedGene // with room for the vocabulary
	levels      []level
	order       []int32 // of levels, by falling value
	table       []int32 // a hash table of 1 + the index of a count's level
	ranked      []expressedGene
}

type expressedGene struct {
	gene  int32
	level uint32 // an index into levels; until group runs, the bits of its count
}

// A level is the group of a cell's genes that have the same count.
type level struct {
	count uint32 // its bits
	slot  uint32 // in the table
	value float32
	size  int32
	next  int32 // the rank that its next gene gets
	// Different counts can round to the same value. Their genes then tie, so all those
	// levels take their ranks from one of them, the leader.
	leader int32
}

func newTokeniser(vocabulary int, librarySize float64) *tokeniser {
	return &tokeniser{
		librarySize: float32(librarySize),
		expressed:   make([]expressedGene, vocabulary),
		ranked:      make([]expressedGene, vocabulary),
		table:       make([]int32, 2<<bits.Len(uint(vocabulary))),
	}
}

var (
	errNoCounts  = errors.New("its counts sum to zero")
	errNotFinite = errors.New("it has a count that is negative or not finite")
	errNoGenes   = errors.New("it has no count in any gene of the vocabulary")
)

// tokenise fills dst from all counts of a cell. columns has the index in counts of
// each gene of the vocabulary.
func (t *tokeniser) tokenise(dst tokens, counts []float32, columns []int32) error {
	total := pairwiseSum(counts)
	switch {
	case total == 0:
		return errNoCounts
	case !isFinite(total):
		return errNotFinite
	}
	expressed := t.gather(counts, columns)
	t.group(expressed)
	n, err := t.rankLevels(t.librarySize / total)
	if err != nil {
		return err
	}
	for _, g := range expressed { // in the vocabulary's order, which breaks ties
		leader := &t.levels[t.levels[g.level].leader]
		t.ranked[leader.next] = g
		leader.next++
	}
	n = min(n, len(dst.genes))
	for i, g := range t.ranked[:n] {
		dst.genes[i], dst.values[i] = g.gene, t.levels[g.level].value
	}
	for i := n; i < len(dst.genes); i++ {
		dst.genes[i], dst.values[i] = int32(len(columns)), 0
	}
	return nil
}

// gather returns the genes whose count is not zero. It does not branch on
// that, since the processor could not predict it.
func (t *tokeniser) gather(counts []float32, columns []int32) []expressedGene {
	n, expressed := 0, t.expressed
	for gene, column := range columns {
		count := math.Float32bits(counts[column])
		expressed[n] = expressedGene{int32(gene), count}
		n += int((count&math.MaxInt32 + math.MaxInt32) >> 31)
	}
	return expressed[:n]
}

// group makes a level for each distinct count, and sets the level of each gene.
func (t *tokeniser) group(expressed []expressedGene) {
	const goldenRatio = 0x9e3779b1
	table, mask := t.table, uint32(len(t.table)-1)
	for _, l := range t.levels {
		table[l.slot] = 0
	}
	levels, shift := t.levels[:0], bits.LeadingZeros32(mask)
	for i, g := range expressed {
		slot := g.level * goldenRatio >> shift
		for table[slot] != 0 && levels[table[slot]-1].count != g.level {
			slot = (slot + 1) & mask
		}
		if table[slot] == 0 {
			levels = append(levels, level{count: g.level, slot: slot})
			table[slot] = int32(len(levels))
		}
		expressed[i].level = uint32(table[slot] - 1)
		levels[table[slot]-1].size++
	}
	t.levels = levels
}

// rankLevels gives each level its value and its first rank. It returns the
// number of genes whose value is not zero, which rank before the others.
func (t *tokeniser) rankLevels(scale float32) (int, error) {
	t.order = t.order[:0]
	for i := range t.levels {
		l := &t.levels[i]
		l.value = logExpression(math.Float32frombits(l.count), scale)
		if !isFinite(l.value) {
			return 0, errNotFinite
		}
		t.order = append(t.order, int32(i))
	}
	key := func(i int32) float32 { return cmp.Or(t.levels[i].value, -math.MaxFloat32) }
	slices.SortFunc(t.order, func(a, b int32) int { return cmp.Compare(key(b), key(a)) })
	var rank, nonZero, leader int32
	for place, i := range t.order {
		l := &t.levels[i]
		if place == 0 || l.value != t.levels[leader].value {
			leader = i
		}
		l.leader, l.next = leader, rank
		rank += l.size
		if l.value != 0 {
			nonZero = rank
		}
	}
	if nonZero == 0 {
		return 0, errNoGenes
	}
	return int(nonZero), nil
}
