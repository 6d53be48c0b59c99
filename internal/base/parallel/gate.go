package parallel

import (
	"slices"
	"sync"
)

// A Gate is a weighted, first-come-first-served semaphore that can also hold work back while
// some resource is scarce. An empty gate always lets work in, even then. Work therefore
// waits only for other work in the same gate, and never for another user of the scarce
// resource.
type Gate struct {
	// Limit is the total weight that may be inside.
	Limit int64
	// Scarce, if set, reports whether to let in only one piece of work at a time.
	Scarce func() bool

	mu      sync.Mutex // guards inside and waiting
	inside  int64
	waiting []waiter
}

type waiter struct {
	weight   int64
	admitted chan struct{}
}

// Enter waits until work of a positive weight may start. It reports false if
// cancel is closed first. Otherwise the caller must call Leave.
func (g *Gate) Enter(weight int64, cancel <-chan struct{}) bool {
	g.mu.Lock()
	if len(g.waiting) == 0 && g.fits(weight) {
		g.inside += weight
		g.mu.Unlock()
		return true
	}
	w := waiter{weight, make(chan struct{})}
	g.waiting = append(g.waiting, w)
	g.mu.Unlock()

	select {
	case <-w.admitted:
		return true
	case <-cancel:
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, w)
	if i < 0 { // admit let w in just as cancel was closed
		return true
	}
	g.waiting = slices.Delete(g.waiting, i, i+1)
	g.admit()
	return false
}

// Leave ends work that entered with the given weight.
func (g *Gate) Leave(weight int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside -= weight
	g.admit()
}

// The methods below need g.mu.

func (g *Gate) fits(weight int64) bool {
	return g.inside == 0 || g.inside+weight <= g.Limit && (g.Scarce == nil || !g.Scarce())
}

func (g *Gate) admit() {
	for len(g.waiting) > 0 && g.fits(g.waiting[0].weight) {
		g.inside += g.waiting[0].weight
		close(g.waiting[0].admitted)
		g.waiting = g.waiting[1:]
	}
}
