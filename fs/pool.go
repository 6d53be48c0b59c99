package fs

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// maxWorkers bounds the requests in progress; others wait in the kernel. It is
	// far above the readers of a node, because those of a hung source must not
	// take every worker. A worker that waits holds about 20 KiB.
	maxWorkers = 8192
	// soloAfter is how many requests in a row must come alone before one worker takes all.
	soloAfter = 64
	// maxDeaf is how long one request may keep the only worker from listening.
	maxDeaf = time.Millisecond
)

// A pool decides how many workers listen for requests.
//
// Any request may wait for a source, so as a rule a worker makes sure that another is
// listening before it answers. But the kernel then wakes that other one for the next
// request, although the first is about to be free. That takes a fifth of the time of a
// program such as rsync, which sends many small requests from one thread. So while
// requests come alone, one worker takes them all, and a timer adds a listener if it gets stuck.
type pool struct {
	work    func()
	workers sync.WaitGroup

	running, listening atomic.Int32
	// requests counts all that were received, and crowdedAt is the last that was not alone.
	requests, crowdedAt atomic.Int64
	isWatching          atomic.Bool
}

// run calls work for each worker, and returns once all have ended. A worker counts as
// listening from its start.
func (p *pool) run(work func()) {
	p.work = work
	p.add()
	p.workers.Wait()
}

func (p *pool) add() {
	if p.running.Add(1) > maxWorkers {
		p.running.Add(-1)
		return
	}
	p.listening.Add(1)
	p.workers.Go(func() {
		defer p.running.Add(-1)
		p.work()
	})
}

func (p *pool) isSolo() bool { return p.requests.Load()-p.crowdedAt.Load() > soloAfter }

// received notes that a worker has stopped listening to answer a request.
func (p *pool) received(isAlone bool) {
	number := p.requests.Add(1)
	if !isAlone {
		p.crowdedAt.Store(number)
	}
	switch {
	case p.listening.Add(-1) > 0:
	case !p.isSolo():
		p.add()
	case p.isWatching.CompareAndSwap(false, true):
		p.workers.Go(p.watch)
	}
}

// listensAgain notes that a worker has answered its request, and goes back to listening.
func (p *pool) listensAgain() { p.listening.Add(1) }

// hasEnough reports whether a worker that has answered should end rather than listen again.
func (p *pool) hasEnough() bool {
	listening := int(p.listening.Load())
	return listening >= parallel.Cores+2 || listening > 0 && p.isSolo()
}

// watch waits until no request has been received for maxDeaf, and then sees to it that
// a worker listens. Setting a timer for each request would cost more.
func (p *pool) watch() {
	for before := int64(-1); p.requests.Load() != before; {
		before = p.requests.Load()
		time.Sleep(maxDeaf)
	}
	p.isWatching.Store(false)
	p.ensureListener()
}

// endSolo is for a worker that is about to give its core to other work. It has another
// listen, and stay for the next requests: starting one for each file would cost more.
func (p *pool) endSolo() {
	p.crowdedAt.Store(p.requests.Load())
	p.ensureListener()
}

func (p *pool) ensureListener() {
	if p.listening.Load() == 0 {
		p.add()
	}
}
