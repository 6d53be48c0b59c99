package remote

import "slices"

const (
	// minSequence is how far a reader must have come before it is read ahead of.
	minSequence = 1 << 20
	// maxReadahead keeps 200 MB/s flowing at 160 ms a request.
	maxReadahead = 32 << 20
	// maxSequences is how many readers of one file are told apart.
	maxSequences = 8
	// maxSkip is how far a read may lie from the end of its sequence. The layers
	// above read on several cores, and so only roughly in order.
	maxSkip = 4 << 20
)

// sequences follow the readers that go through a file in order, the latest
// first. They are for reads that nobody has announced: of data that is not
// compressed in chunks, and of the streams in a zip file.
type sequences []sequence

type sequence struct {
	start, end int64
	taken      int64 // the bytes that were read between the two
	fetched    int64 // where reading ahead goes on
}

// note records a read, and returns the bytes to fetch ahead of it. Only a read
// that had to fetch something itself begins a sequence.
func (all *sequences) note(from, to int64, fetched bool) (aheadFrom, aheadTo int64) {
	s := sequence{start: from}
	i := slices.IndexFunc(*all, func(s sequence) bool { return max(from-s.end, s.end-to) <= maxSkip })
	switch {
	case i >= 0:
		s = (*all)[i]
		*all = slices.Delete(*all, i, i+1)
	case !fetched:
		return 0, 0
	}
	s.start, s.end, s.taken = min(s.start, from), max(s.end, to), s.taken+to-from
	// A window of half the way so far wastes at most a third of all that is fetched.
	window := min(s.taken/2, (s.end-s.start)/2, maxReadahead)
	// Topping it up only when half is used makes for few and large requests.
	if dense := 2*s.taken >= s.end-s.start; dense && s.taken >= minSequence && s.fetched-s.end < window/2 {
		aheadFrom, aheadTo = max(s.fetched, s.end), s.end+window
		s.fetched = aheadTo
	}
	*all = slices.Insert((*all)[:min(len(*all), maxSequences-1)], 0, s)
	return aheadFrom, aheadTo
}
