// Package ahead has the parts that all kinds of readahead share. A [Run] detects a
// sequential reader, and an [Account] limits the bytes that have been read ahead.
package ahead

// A Run follows reads that continue one another, in any unit: bytes, elements or
// batches. The zero value has had no read. It is not safe for concurrent use.
type Run struct {
	start, end int64
	total      int64 // the sum of the lengths of the reads, even where they overlap
	asked      int64 // the position up to which readahead has been started
}

// Continues reports whether a read of [from, to) lies within slack of the run's
// end. The slack allows for reads that overtake each other.
func (r *Run) Continues(from, to, slack int64) bool {
	return r.total > 0 && max(from-r.end, r.end-to) <= slack
}

// Note adds a read of [from, to), and reports whether it continues the run. Any
// other read starts a new run.
func (r *Run) Note(from, to, slack int64) bool {
	continues := r.Continues(from, to, slack)
	if !continues {
		*r = Run{start: from, end: from}
	}
	r.start, r.end, r.total = min(r.start, from), max(r.end, to), r.total+to-from
	return continues
}

// End returns the position past the furthest read.
func (r *Run) End() int64 { return r.end }

// Length returns about how much the run has read, without gaps and repeats.
func (r *Run) Length() int64 { return min(r.total, r.end-r.start) }

// Skipped returns about how much the run has passed over.
func (r *Run) Skipped() int64 { return r.end - r.start - r.Length() }

// Frontier returns the position past all that has been read, or read ahead.
func (r *Run) Frontier() int64 { return max(r.end, r.asked) }

// Advance notes that reading ahead has been started up to a position.
func (r *Run) Advance(frontier int64) { r.asked = frontier }
