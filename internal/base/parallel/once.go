package parallel

import (
	"sync"
	"sync/atomic"
)

// A Turn lets one caller at a time do some loading. If that fails, those who
// were waiting get the same error. Otherwise each would wait for a timeout of
// its own, after those of all the others. The zero value is ready.
type Turn struct {
	mu       sync.Mutex
	failures atomic.Int64
	failure  error // the last one
}

// Do calls load, unless another's has failed while it was waiting.
func (t *Turn) Do(load func() error) error {
	before := t.failures.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures.Load() != before {
		return t.failure
	}
	err := load()
	if err != nil {
		t.failure = err
		t.failures.Add(1)
	}
	return err
}

// Once is [sync.OnceValues], except that a later call tries again after a
// failure, because an error from a network filesystem may be temporary.
func Once[T any](load func() (T, error)) func() (T, error) {
	var (
		turn  Turn
		value T
		done  bool
	)
	return func() (result T, err error) {
		err = turn.Do(func() (err error) {
			if !done {
				value, err = load()
				done = err == nil
			}
			result = value
			return err
		})
		return result, err
	}
}
