package parallel

import "sync"

// A Stack is a last-in-first-out pool of up to Limit values. The value that was put back
// last is the likeliest to be paged in and in the processor's cache.
type Stack[T any] struct {
	New   func() T
	Limit int

	mu   sync.Mutex
	free []T
}

// Get returns a value for the caller's sole use.
func (s *Stack[T]) Get() T {
	s.mu.Lock()
	last := len(s.free) - 1
	if last < 0 {
		s.mu.Unlock()
		return s.New()
	}
	defer s.mu.Unlock()
	var value T
	value, s.free[last] = s.free[last], value
	s.free = s.free[:last]
	return value
}

// Put gives a value back.
func (s *Stack[T]) Put(value T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.free) < s.Limit {
		s.free = append(s.free, value)
	}
}
