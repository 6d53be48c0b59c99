package sourcetest

import (
	"regexp"
	"runtime"
	"sync"
	"time"
)

// RoundTrips runs step, and returns the length of the longest chain of operations that
// it waits for. It holds all operations back until nothing else can run, and then
// answers them together, so the result does not depend on the machine's speed. No other
// test may be running.
func (f *Faulty) RoundTrips(step func()) (rounds int) {
	var (
		mu     sync.Mutex // guards answer
		answer = make(chan struct{})
		done   = make(chan struct{})
	)
	f.Inject(func(Op) Fault {
		mu.Lock()
		defer mu.Unlock()
		return Fault{Stall: answer}
	})
	go func() {
		defer close(done)
		step()
	}()
	for ; ; rounds++ {
		AwaitOthers()
		time.Sleep(2 * time.Millisecond) // so that the source counts as slow
		select {
		case <-done:
			f.Inject(nil)
			close(answer)
			AwaitOthers()
			return rounds
		default:
		}
		mu.Lock()
		close(answer)
		answer = make(chan struct{})
		mu.Unlock()
	}
}

var (
	anyGoroutine     = regexp.MustCompile(`(?m)^goroutine \d+ `)
	blockedGoroutine = regexp.MustCompile(`(?m)^goroutine \d+ .*\[(chan |select|sync\.)`)
)

// AwaitOthers returns once all other goroutines are blocked. Package synctest
// cannot do that for a test that decodes zstd: a pooled decoder would outlive the bubble,
// and abort the next test that uses it.
func AwaitOthers() {
	for stacks := make([]byte, 4<<20); ; time.Sleep(time.Millisecond) {
		all := stacks[:runtime.Stack(stacks, true)]
		if len(anyGoroutine.FindAllIndex(all, -1)) == len(blockedGoroutine.FindAllIndex(all, -1))+1 {
			return
		}
	}
}
