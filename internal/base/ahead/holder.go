package ahead

// An account measures time by reads, and not in seconds. Its clock advances by one tick for
// each read, and by one more for each tickBytes of that read.
const (
	tickBytes = 128 << 10
	// A holder counts as idle once it has not read for twice its longest pause so far, clamped
	// to this range of ticks. Readers that take turns therefore do not keep taking each other's
	// room.
	minPatience, maxPatience = 16, 1024
)

// A Holder is a reader that keeps read-ahead data between its reads. It may never read
// again, so the account asks for the room back when the holder is idle.
type Holder struct {
	// Yield gives back all the room that the reader holds, or does nothing if the reader is
	// busy. It runs on the goroutine that needs the room, which may hold locks, so it must not
	// wait for the reader's lock.
	Yield func()

	lastRead, longestPause int64 // in ticks; guarded by Account.mu
}

// NoteRead notes that h has read size bytes. From then until [Account.Forget], h is
// asked to yield whenever it is idle and room is short.
func (a *Account) NoteRead(h *Holder, size int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h.lastRead > 0 {
		h.longestPause = max(h.longestPause, a.clock-h.lastRead)
	}
	a.clock += 1 + size/tickBytes
	h.lastRead, a.holders[h] = a.clock, struct{}{}
}

// Forget records that h no longer holds any room, so that it is not asked to yield.
func (a *Account) Forget(h *Holder) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.holders, h)
}

// Reclaim asks all idle holders to yield.
func (a *Account) Reclaim() {
	var idle []*Holder
	a.mu.Lock()
	for h := range a.holders {
		if a.clock-h.lastRead > min(max(2*h.longestPause, minPatience), maxPatience) {
			idle = append(idle, h)
		}
	}
	a.mu.Unlock()
	for _, h := range idle {
		h.Yield()
	}
}

// lockFor locks a.mu for a caller that wants size bytes. If those are over half of the room,
// it first asks idle holders to yield. It asks before the room runs out, because a holder's
// bytes come back only when its running tasks end.
func (a *Account) lockFor(use Use, size int64) {
	a.mu.Lock()
	if size > a.room(use)/2 {
		a.mu.Unlock()
		a.Reclaim()
		a.mu.Lock()
	}
}
