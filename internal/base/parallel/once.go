package parallel

import "sync"

// Once is [sync.OnceValues], except that it tries again after a failure,
// because an error from a network filesystem may be temporary.
func Once[T any](load func() (T, error)) func() (T, error) {
	var (
		mu    sync.Mutex
		value T
		done  bool
	)
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		var err error
		if !done {
			value, err = load()
			done = err == nil
		}
		return value, err
	}
}
