package readahead

import "sync"

// A Run tells whether a reader is sequential. It follows reads that continue
// one another, in any unit: bytes, elements, batches or calculations. The zero
// value expects a reader at position 0. It is not safe for concurrent use.
type Run struct {
	start, end int64
	total      int64 // of all its reads, with what they repeat
}

// Note adds a read of [from, to) and reports whether it continues the run. It
// does if it starts within slack of the run's end, which allows for reads that
// overtake each other. Any other read starts a new run.
func (r *Run) Note(from, to, slack int64) bool {
	continues := r.total > 0 && r.isNear(from, slack)
	if !continues {
		*r = Run{start: from, end: from}
	}
	r.start, r.end, r.total = min(r.start, from), max(r.end, to), r.total+to-from
	return continues
}

func (r *Run) isNear(position, slack int64) bool {
	return position >= r.end-slack && position <= r.end+slack
}

// End returns the position past the furthest read.
func (r *Run) End() int64 { return r.end }

// Length returns about how much the run has read, without gaps and repeats.
func (r *Run) Length() int64 { return min(r.total, r.end-r.start) }

// Skipped returns about how much the run has passed over.
func (r *Run) Skipped() int64 { return r.end - r.start - r.Length() }

// Runs follows several readers who step through one list, each in a place of
// its own. It is safe for concurrent use.
type Runs struct {
	mu     sync.Mutex
	runs   [8]Run
	oldest int
}

// Step adds a read of one position, and reports whether some reader has just
// read the position before.
func (rs *Runs) Step(position int64) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for i := range rs.runs {
		if run := &rs.runs[i]; run.total > 0 && run.isNear(position, 0) {
			return run.Note(position, position+1, 0)
		}
	}
	run := &rs.runs[rs.oldest]
	rs.oldest = (rs.oldest + 1) % len(rs.runs)
	return run.Note(position, position+1, 0)
}
