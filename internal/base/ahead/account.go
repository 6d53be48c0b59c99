package ahead

import (
	"slices"
	"sync"
)

// A Use is one of the three forms that data takes between being read ahead and being read.
type Use int

// The uses, from the source to the reader.
const (
	Downloads Use = iota // pages on their way from a server
	Decoded              // entries of the cache
	Buffers              // buffers that are pinned for one reader
	uses                 // the number of uses
)

// An Account limits how many bytes are read ahead, so that the cache does not evict them
// before they are read. No [Use] may hold more bytes than remain free in the account. One
// use alone therefore gets half of the limit, and cannot starve the others.
//
// No method waits for room. If the account refuses, the caller does not read ahead, and the
// data is read on demand. An Account is safe for concurrent use.
type Account struct {
	mu           sync.Mutex // guards all below
	free         int64
	held         [uses]int64
	reservations []reservation
	arrivals     int64 // the number of calls of Arrive
	holders      map[*Holder]struct{}
	clock        int64 // advanced by NoteRead; see tickBytes
}

// A reservation is room for decoded data that a reader is predicted to open. It expires,
// because the prediction may be wrong.
type reservation struct {
	key      any
	size     int64
	deadline int64 // it expires once Account.arrivals exceeds this
}

// NewAccount returns an account of limit bytes.
func NewAccount(limit int64) *Account {
	return &Account{free: limit, holders: make(map[*Holder]struct{})}
}

// Room asks idle holders to yield, and then returns how many more bytes use may take.
func (a *Account) Room(use Use) int64 {
	a.Reclaim()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.room(use)
}

// Take takes room for up to count pieces of size bytes each, and returns how many pieces
// fit. The caller must return their bytes with [Account.Give].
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

// Reserve reserves room for size decoded bytes under key, which must be comparable. It
// reports false if there is no room, if key is already reserved, or if there are too many
// reservations.
//
// The caller does not give the bytes back. The reservation ends when [Account.Arrive] is
// called with key, which is expected after about distance calls with other keys. If many
// more calls than that go by, the reservation expires.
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

// Resize changes the size of the reservation for key, and reports whether that reservation
// still exists. If the new size does not fit, the reservation is cancelled.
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

// Arrive records that a reader has opened the data that key names. It ends the reservation
// for key, and reports whether there was one. It also ends all expired reservations.
func (a *Account) Arrive(key any) (reserved bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.arrivals++
	for i, r := range slices.Backward(a.reservations) {
		if r.key == key || r.deadline < a.arrivals {
			reserved = reserved || r.key == key
			a.end(i)
		}
	}
	return reserved
}

// The methods below need a.mu.

// room is half of the difference, since each byte taken both adds to held and leaves free.
func (a *Account) room(use Use) int64 { return max(a.free-a.held[use], 0) / 2 }

func (a *Account) book(use Use, size int64) { a.held[use], a.free = a.held[use]+size, a.free-size }

func (a *Account) find(key any) int {
	return slices.IndexFunc(a.reservations, func(r reservation) bool { return r.key == key })
}

func (a *Account) end(i int) {
	a.book(Decoded, -a.reservations[i].size)
	a.reservations = slices.Delete(a.reservations, i, i+1)
}
