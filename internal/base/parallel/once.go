package parallel

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Turn lets one caller at a time run a load. The callers that wait share a failure,
// because a source that hangs would otherwise make them time out one after another. The
// zero value is ready to use.
type Turn struct {
	start sync.Once
	// taken serves as a lock. It is a channel because the fake clock of testing/synctest does
	// not advance while a goroutine waits for a mutex.
	taken chan struct{}
	begun atomic.Int64 // how many loads

	// The last load that failed has this number, and ended at this time with this error.
	failed   int64
	failedAt time.Time
	failure  error
}

// Do waits for its turn and calls load. If another caller's load fails during the wait, Do
// returns that error instead, unless the load began before this call and has failed within
// [RetryWithin] of it.
func (t *Turn) Do(load func() error) error {
	arrived, begun := time.Now(), t.begun.Load()
	t.start.Do(func() { t.taken = make(chan struct{}, 1) })
	t.taken <- struct{}{}
	defer func() { <-t.taken }()
	if t.failed > begun || t.failedAt.Sub(arrived) >= RetryWithin {
		return t.failure
	}
	number := t.begun.Add(1)
	err := load()
	if err != nil {
		t.failed, t.failedAt, t.failure = number, time.Now(), err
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
