package local

import (
	"container/list"
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A pool keeps the descriptors of one source under a limit, and closes the
// least recently used ones to do so.
//
// An operation needs a turn, and uses at most one descriptor. There are no more
// turns than descriptors, so whoever has a turn can always find an idle
// descriptor to close before opening another.
type pool struct {
	limit int
	turns *semaphore.Weighted

	mu       sync.Mutex // guards all below, and the descriptors of the files
	open     list.List  // of the *file that hold a descriptor, newest first
	reserved int        // descriptors outside that list: being opened, listed or closed
}

func newPool(limit int) *pool {
	return &pool{limit: limit, turns: semaphore.NewWeighted(int64(max(limit, 1)))}
}

func (p *pool) takeTurn(ctx context.Context) error { return p.turns.Acquire(ctx, 1) }
func (p *pool) endTurn()                           { p.turns.Release(1) }

// reserve makes room for one descriptor, until the function that it returns is
// called. The caller has a turn.
func (p *pool) reserve() (done func()) {
	p.mu.Lock()
	p.reserved++
	surplus := p.detachIdle(p.limit - p.reserved)
	p.mu.Unlock()
	for _, fd := range surplus {
		closeDescriptor(fd)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reserved--
	}
}

// use calls do with the descriptor of f, which comes from open if f has none.
func (p *pool) use(ctx context.Context, f *file, open func() (int, error), do func(fd int) error) error {
	if err := p.takeTurn(ctx); err != nil {
		return err
	}
	defer p.endTurn()
	p.mu.Lock()
	f.readers++
	fd, isOpen := f.fd, f.place != nil
	if isOpen {
		p.open.MoveToFront(f.place)
	}
	p.mu.Unlock()
	defer p.finish(f)
	if !isOpen {
		var err error
		if fd, err = p.attach(f, open); err != nil {
			return err
		}
	}
	return do(fd)
}

// attach gives f a descriptor, and returns it.
func (p *pool) attach(f *file, open func() (int, error)) (int, error) {
	defer p.reserve()()
	fd, err := open()
	if err != nil {
		return 0, err
	}
	p.mu.Lock()
	if f.place == nil {
		f.fd, f.place = fd, p.open.PushFront(f)
	} else { // another reader was quicker
		defer closeDescriptor(fd)
	}
	defer p.mu.Unlock()
	return f.fd, nil
}

func (p *pool) finish(f *file) {
	p.mu.Lock()
	f.readers--
	p.mu.Unlock()
	if p.limit == 0 {
		p.closeIdle()
	}
}

// closeIfIdle closes the descriptor of f, unless it is in use or all turns are.
func (p *pool) closeIfIdle(f *file) {
	if !p.turns.TryAcquire(1) {
		return
	}
	defer p.endTurn()
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.place == nil || f.readers > 0 {
		return
	}
	fd := p.detach(f)
	p.reserved++
	p.mu.Unlock() // a close waits for the server, on a network filesystem
	closeDescriptor(fd)
	p.mu.Lock()
	p.reserved--
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	surplus := p.detachIdle(0)
	p.mu.Unlock()
	for _, fd := range surplus {
		closeDescriptor(fd)
	}
}

// The methods below need p.mu, and return descriptors for the caller to close.

// detachIdle takes idle files off the list until it has at most keep left.
func (p *pool) detachIdle(keep int) (surplus []int) {
	for place := p.open.Back(); place != nil && p.open.Len() > keep; {
		f := place.Value.(*file)
		if place = place.Prev(); f.readers == 0 {
			surplus = append(surplus, p.detach(f))
		}
	}
	return surplus
}

func (p *pool) detach(f *file) int {
	p.open.Remove(f.place)
	f.place = nil
	return f.fd
}
