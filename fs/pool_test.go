package fs

import (
	"testing"
	"testing/synctest"
	"time"
)

// A fakeRequest is answered once its channel, if it has one, is closed.
type fakeRequest struct {
	isAlone bool
	answer  chan struct{}
}

// startPool returns a pool whose workers take their requests from a channel.
func startPool(t *testing.T) (*pool, chan<- fakeRequest) {
	p, requests := new(pool), make(chan fakeRequest)
	go p.run(func() {
		for r := range requests {
			p.received(r.isAlone)
			if r.answer != nil {
				<-r.answer
			}
			if p.hasEnough() {
				return
			}
			p.listensAgain()
		}
	})
	t.Cleanup(func() {
		close(requests)
		time.Sleep(time.Second)
	})
	return p, requests
}

func TestAStuckRequestHoldsUpNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		isAlone bool
		workers int32 // before the request that is stuck
		maxWait time.Duration
	}{
		"after one thread":      {true, 1, 2 * maxDeaf},
		"after several threads": {false, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, requests := startPool(t)
				for range 2 * soloAfter {
					requests <- fakeRequest{isAlone: c.isAlone}
					synctest.Wait()
				}
				if got := p.running.Load(); got != c.workers {
					t.Errorf("%d workers are running, want %d", got, c.workers)
				}
				stuck, began := make(chan struct{}), time.Now()
				defer close(stuck)
				requests <- fakeRequest{c.isAlone, stuck}
				for range 100 {
					requests <- fakeRequest{false, stuck}
				}
				if waited := time.Since(began); waited > c.maxWait {
					t.Errorf("the others have waited for %v", waited)
				}
			})
		})
	}
}
