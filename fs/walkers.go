package fs

import (
	"sync"
	"time"
)

const (
	// convincingLookups is how many lookups in one directory show that a thread
	// wants the attributes of what it lists, however large the directory is.
	convincingLookups = 16
	// walkEnds is how long after its last listing a thread's walk is taken to be over.
	walkEnds = 10 * time.Second
	// maxWalkers bounds the threads that are followed. Past it, all are forgotten.
	maxWalkers = 4096
)

// walkers finds the threads that ask for the attributes of the files that they list, as
// du and rsync do. Those get the attributes with later listings, which saves a request
// for each file. A thread that only wants names, as find does, gets none, since
// working out a size can take reads of the source.
type walkers struct {
	mu       sync.Mutex
	byThread map[uint32]*walker
}

type walker struct {
	dir             *slot // the last one that it opened
	openedAt        time.Time
	lookups         int // of files in dir
	wantsAttributes bool
}

// opened notes that a thread has opened a directory, and reports whether the
// thread wants attributes.
func (ws *walkers) opened(thread uint32, dir *slot) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w, now := ws.byThread[thread], time.Now()
	if w == nil || now.Sub(w.openedAt) > walkEnds {
		if ws.byThread == nil || len(ws.byThread) >= maxWalkers {
			ws.byThread = make(map[uint32]*walker)
		}
		w = new(walker)
		ws.byThread[thread] = w
	}
	w.dir, w.openedAt, w.lookups = dir, now, 0
	return w.wantsAttributes
}

// lookedUp notes that a thread has looked up a file. It wants attributes once it
// has asked for half of the directory that it opened last.
func (ws *walkers) lookedUp(thread uint32, parent binding) {
	ws.mu.Lock()
	w, lookups := ws.byThread[thread], 0
	if w != nil && w.dir == parent.slot && !w.wantsAttributes {
		w.lookups++
		lookups = w.lookups
	}
	ws.mu.Unlock()
	if lookups < 2 {
		return
	}
	if n, err := parent.dir.Len(); err == nil && lookups >= min(n/2, convincingLookups) {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		w.wantsAttributes = true
	}
}
