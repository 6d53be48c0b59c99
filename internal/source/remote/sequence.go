package remote

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/ahead"
)

const (
	// minSequence is how many bytes a reader must have read in order before readahead starts.
	minSequence = 1 << 20
	// maxReadahead keeps 200 MB/s flowing at 160 ms a request.
	maxReadahead = 32 << 20
	// maxSequences is how many readers of one file are told apart.
	maxSequences = 8
	// maxSkip is how far a read may lie from the end of its sequence. The layers
	// above read on several cores, and so only roughly in order.
	maxSkip = 4 << 20
)

// sequences tracks the readers that go through a file in order, most recent first. It
// provides readahead for reads that nobody announces: those of data that is not
// compressed in chunks, and of the streams in a zip file.
type sequences []ahead.Run

// note records a read, and returns the bytes to fetch ahead of it. Only a read
// that had to fetch something itself begins a sequence.
func (all *sequences) note(from, to int64, fetched bool) (aheadFrom, aheadTo int64) {
	var run ahead.Run
	if i := slices.IndexFunc(*all, func(r ahead.Run) bool { return r.Continues(from, to, maxSkip) }); i >= 0 {
		run = (*all)[i]
		*all = slices.Delete(*all, i, i+1)
	} else if !fetched {
		return 0, 0
	}
	run.Note(from, to, maxSkip)
	// With a window of half the bytes read so far, at most a third of what is fetched is wasted.
	window := min(run.Length()/2, maxReadahead)
	// Refill the window only when half of it is used, so that requests are few and large.
	if run.Length() >= max(minSequence, run.Skipped()) && run.Frontier()-run.End() < window/2 {
		aheadFrom, aheadTo = run.Frontier(), run.End()+window
		run.Advance(aheadTo)
	}
	*all = slices.Insert((*all)[:min(len(*all), maxSequences-1)], 0, run)
	return aheadFrom, aheadTo
}
