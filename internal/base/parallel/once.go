package parallel

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Turn lets one caller at a time run a load. If the load fails, the callers that have
// waited for [RetryWithin] get the same error. Otherwise a source that hangs would make them
// time out one after another. The zero value is ready to use.
type Turn struct {
	start sync.Once
	// taken serves as a lock. It is a channel because the fake clock of testing/synctest does
	// not advance while a goroutine waits for a mutex.
	taken    chan struct{}
	failure  error // the last one
	failedAt time.Time
}

// Do waits for its turn and calls load. If another caller's load fails after a long wait,
// Do returns that error instead.
func (t *Turn) Do(load func() error) error {
	arrived := time.Now()
	t.start.Do(func() { t.taken = make(chan struct{}, 1) })
	t.taken <- struct{}{}
	defer func() { <-t.taken }()
	if t.failedAt.Sub(arrived) >= RetryWithin {
		return t.failure
	}
	err := load()
	if err != nil {
		t.failure, t.failedAt = err, time.Now()
	}
	return err
}

// Once is [sync.OnceValues], except that a later call tries again after a
// failure, because an error from a network filesystem may be temporary.
func Once[T any](load func() (T, error)) func() (T, error) {
	var (
		turn  Turn
		value T
		done  atomic.Bool
	)
	return func() (result T, err error) {
		if done.Load() {
			return value, nil
		}
		err = turn.Do(func() (err error) {
			if !done.Load() {
				value, err = load()
				done.Store(err == nil)
			}
			result = value
			return err
		})
		return result, err
	}
}
