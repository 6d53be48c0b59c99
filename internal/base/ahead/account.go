package ahead

import (
	"slices"
	"sync"
)

// A Use is a form in which bytes wait for their reader.
type Use int

// The uses, from the source to the reader.
const (
	Downloads Use = iota // pages on their way from a server
	Decoded              // entries of the cache
	Buffers              // pinned for one reader
	uses
)

// An Account counts the bytes that are ahead of their readers, so that they are
// still in the cache when the readers come. No use may hold more than it leaves
// free. So one alone gets half of the limit, and none can shut the others out.
//
// Nobody waits for an Account: what it refuses is read on demand. It is safe for
// concurrent use.
type Account struct {
	mu           sync.Mutex // guards all below
	free         int64
	held         [uses]int64
	reservations []reservation
	arrivals     int64
	holders      map[*Holder]struct{}
	clock        int64 // in ticks
}

// A reservation holds decoded bytes for a reader who may never come.
type reservation struct {
	key      any
	size     int64
	deadline int64 // in arrivals
}

// NewAccount returns an account of limit bytes.
func NewAccount(limit int64) *Account {
	return &Account{free: limit, holders: make(map[*Holder]struct{})}
}

// Room returns how many more bytes a use may take, once idle holders have yielded.
func (a *Account) Room(use Use) int64 {
	a.Reclaim()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.room(use)
}

// Take books as many pieces of size bytes as there is room for, up to count, and
// returns their number. The caller must give their bytes back.
func (a *Account) Take(use Use, count, size int64) int64 {
	a.lockFor(use, count*size)
	defer a.mu.Unlock()
	count = min(count, a.room(use)/max(size, 1))
	a.book(use, count*size)
	return count
}

// Give returns bytes that were taken.
func (a *Account) Give(use Use, size int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.book(use, -size)
}

// Reserve books size decoded bytes under a comparable key, and reports whether it
// did. It does not if they have no room, or the key has a reservation already.
//
// A reservation needs no giving back. It ends when its reader arrives, or else lapses
// once readers have arrived elsewhere so often that this one seems to have left.
// The reader is expected after distance arrivals.
func (a *Account) Reserve(key any, size, distance int64) bool {
	const patience, maxReservations = 16, 1024
	a.lockFor(Decoded, size)
	defer a.mu.Unlock()
	if size > a.room(Decoded) || len(a.reservations) == maxReservations || a.find(key) >= 0 {
		return false
	}
	// The readers of the other reservations may come first.
	a.reservations = append(a.reservations, reservation{key, size, a.arrivals + patience + 2*(distance+int64(len(a.reservations)))})
	a.book(Decoded, size)
	return true
}

// Resize corrects the size of a reservation, and reports whether the reservation stands. It
// ends if it no longer has room.
func (a *Account) Resize(key any, size int64) bool {
	a.lockFor(Decoded, size)
	defer a.mu.Unlock()
	i := a.find(key)
	if i < 0 {
		return false
	}
	growth := size - a.reservations[i].size
	if growth > a.room(Decoded) {
		a.end(i)
		return false
	}
	a.reservations[i].size = size
	a.book(Decoded, growth)
	return true
}

// Arrive notes that a reader has come for what key names. It ends the reservation on
// that, and reports whether there was one.
func (a *Account) Arrive(key any) (reserved bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.arrivals++
	for i, c := range slices.Backward(a.reservations) {
		if c.key == key || c.deadline < a.arrivals {
			reserved = reserved || c.key == key
			a.end(i)
		}
	}
	return reserved
}

// The methods below need a.mu.

func (a *Account) room(use Use) int64 { return max(a.free-a.held[use], 0) / 2 }

func (a *Account) book(use Use, size int64) { a.held[use], a.free = a.held[use]+size, a.free-size }

func (a *Account) find(key any) int {
	return slices.IndexFunc(a.reservations, func(c reservation) bool { return c.key == key })
}

func (a *Account) end(i int) {
	a.book(Decoded, -a.reservations[i].size)
	a.reservations = slices.Delete(a.reservations, i, i+1)
}
