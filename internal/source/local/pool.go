package local

import (
	"container/list"
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A pool keeps the descriptors of one source under a limit, and closes the least
// recently used ones to do so.
//
// An operation first takes a turn from a semaphore, and then uses at most one
// descriptor. There are no more turns than descriptors, so an operation that has a turn
// can always find an idle descriptor to close before it opens another.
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

// reserve makes room for one descriptor, and holds it until done is called. The caller
// must have a turn.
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

// use calls do with the descriptor of f. If f has none, it first calls open.
func (p *pool) use(ctx context.Context, f *file, open func() (int, error), do func(fd int) error) error {
	if err := p.takeTurn(ctx); err != nil {
		return err
	}
	defer p.endTurn()
	p.mu.Lock()
	f.readers++
	fd, isOpen := f.fd, f.element != nil
	if isOpen {
		p.open.MoveToFront(f.element)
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
	if f.element == nil {
		f.fd, f.element = fd, p.open.PushFront(f)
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

// closeIfIdle closes the descriptor of f, unless it is in use or no turn is free.
func (p *pool) closeIfIdle(f *file) {
	if !p.turns.TryAcquire(1) {
		return
	}
	defer p.endTurn()
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.element == nil || f.readers > 0 {
		return
	}
	fd := p.detach(f)
	p.reserved++
	p.mu.Unlock() // on a network filesystem, a close waits for the server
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

// The methods below require p.mu, and return descriptors for the caller to close.

// detachIdle takes idle files off the list until it has at most keep left.
func (p *pool) detachIdle(keep int) (surplus []int) {
	for element := p.open.Back(); element != nil && p.open.Len() > keep; {
		f := element.Value.(*file)
		element = element.Prev() // before detach removes it from the list
		if f.readers == 0 {
			surplus = append(surplus, p.detach(f))
		}
	}
	return surplus
}

func (p *pool) detach(f *file) int {
	p.open.Remove(f.element)
	f.element = nil
	return f.fd
}
