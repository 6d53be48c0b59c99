// Package progress shows on a terminal how far a long task has come, at what rate,
// and how long it will still take.
//
// Any package may start a [Bar] around a loop that can be slow. A process has only
// one terminal, so the bars share one line of it, which shows the innermost task.
// Until the command calls [Enable], all bars are nil and do nothing, so Go programs
// that use shardfs as a library never see one.
package progress

import (
	"sync/atomic"
	"time"
)

// Bytes is the unit of a bar whose steps are bytes.
const Bytes = "bytes"

// A Bar counts the steps of one task. It is safe for concurrent use, and all its
// methods may be called on nil.
type Bar struct {
	screen      *screen
	label, unit string
	total       int64
	poll        func() int64 // if set, it replaces steps

	steps atomic.Int64
	// These count the open transfers, the bytes that they have yet to copy, and the
	// bytes that all transfers have copied.
	transfers, pending, copied atomic.Int64

	// The screen's lock guards these. Rates are measured from older, which lies in
	// the first half of the time so far, so that an unusual start is soon forgotten.
	first, older, newer sample
}

// New starts a bar for a task of total steps, or of an unknown number if total is
// not positive. The unit names the steps in the plural. The caller must call Finish.
func New(label, unit string, total int64) *Bar { return Watch(label, unit, total, nil) }

// Watch is like [New], but the bar calls done for the number of finished steps
// whenever it is drawn. The call comes from another goroutine, and must not block.
func Watch(label, unit string, total int64, done func() int64) *Bar {
	s := current.Load()
	if s == nil {
		return nil
	}
	start := sample{time: time.Now()}
	b := &Bar{screen: s, label: label, unit: unit, total: total, poll: done, first: start, older: start, newer: start}
	s.add(b)
	return b
}

// Busy starts a bar for a task that has no steps to count. It shows the time so far.
func Busy(label string) *Bar { return New(label, "", 0) }

// Add counts n more steps as done.
func (b *Bar) Add(n int64) {
	if b != nil {
		b.steps.Add(n)
	}
}

// Finish removes the bar from the terminal. A second call does nothing.
func (b *Bar) Finish() {
	if b != nil {
		b.screen.remove(b)
	}
}

// A Transfer is a file that is being read or written during one step of a bar. It
// gives the bar a rate in bytes, and keeps it moving while a large file is copied.
// It is not safe for concurrent use, and its methods may be called on nil.
type Transfer struct {
	bar  *Bar
	left int64
}

// Transfer starts a transfer of size bytes. The caller must call End.
func (b *Bar) Transfer(size int64) *Transfer {
	if b == nil {
		return nil
	}
	b.transfers.Add(1)
	b.pending.Add(size)
	return &Transfer{bar: b, left: size}
}

// Write counts data as copied, and discards it.
func (t *Transfer) Write(data []byte) (int, error) {
	if t != nil {
		n := min(int64(len(data)), t.left)
		t.left -= n
		t.bar.copied.Add(n)
		t.bar.pending.Add(-n)
	}
	return len(data), nil
}

// End ends the transfer, whether or not all of it was copied.
func (t *Transfer) End() {
	if t != nil {
		t.bar.pending.Add(-t.left)
		t.bar.transfers.Add(-1)
	}
}

// A sample is the state of a bar at one time.
type sample struct {
	time          time.Time
	steps, copied int64
	fraction      float64 // of the task that is done, or 0 if the total is unknown
}

func (b *Bar) sample(now time.Time) sample {
	s := sample{time: now, steps: b.steps.Load(), copied: b.copied.Load()}
	if b.poll != nil {
		s.steps = b.poll()
	}
	if b.total <= 0 {
		return s
	}
	s.steps = min(s.steps, b.total)
	s.fraction = float64(s.steps) / float64(b.total)
	if pending := b.pending.Load(); pending > 0 {
		// Assume that the steps to come are as large, on average, as those begun so far.
		begun := min(s.steps+b.transfers.Load(), b.total)
		s.fraction = float64(begun) / float64(b.total) * float64(s.copied) / float64(s.copied+pending)
	}
	return s
}

// measure returns the bar's state now, and the earlier state to compute rates from.
func (b *Bar) measure(now time.Time) (from, to sample) {
	to = b.sample(now)
	if now.Sub(b.first.time) >= max(2*b.newer.time.Sub(b.first.time), time.Second) {
		b.older, b.newer = b.newer, to
	}
	if to.fraction <= b.older.fraction && to.steps == b.older.steps { // no recent progress, so measure from the start
		return b.first, to
	}
	return b.older, to
}
