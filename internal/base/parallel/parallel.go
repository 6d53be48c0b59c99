// Package parallel runs work on several goroutines. It turns their panics into
// errors, because one bad file must not take a mount down.
package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// IO is how many operations on a source to run at once. It does not depend on the cores,
// because on a network filesystem the operations mostly wait.
const IO = 32

// Cores is how many goroutines to use for CPU-bound work. It is capped because each one
// holds buffers, and because one reader cannot consume the output of more.
var Cores = min(runtime.GOMAXPROCS(0), 16)

// For calls do(0) to do(n-1), starting them in order, on at most limit
// goroutines including the caller's. After a failure it starts no more, and
// returns the error of the lowest index once the others have ended.
func For(n, limit int, do func(i int) error) error {
	var (
		next     atomic.Int64
		mu       sync.Mutex // guards failure and failedAt
		failure  error
		failedAt int
		workers  sync.WaitGroup
	)
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := Safely(func() error { return do(i) }); err != nil {
				next.Store(int64(n))
				mu.Lock()
				if failure == nil || i < failedAt {
					failure, failedAt = err, i
				}
				mu.Unlock()
			}
		}
	}
	for range min(n, limit) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	return failure
}

// Do runs all tasks at once and returns the error of the first that fails.
func Do(tasks ...func() error) error {
	return For(len(tasks), len(tasks), func(i int) error { return tasks[i]() })
}

// Safely calls task and returns its panic, if any, as an error.
func Safely(task func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	return task()
}
