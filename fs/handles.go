package fs

import (
	"maps"
	"slices"
	"sync"
)

// handles numbers the things that the kernel has open. The zero value is empty.
type handles[T any] struct {
	mu   sync.RWMutex
	open map[uint64]T
	last uint64
}

func (h *handles[T]) add(value T) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open == nil {
		h.open = make(map[uint64]T)
	}
	h.last++
	h.open[h.last] = value
	return h.last
}

func (h *handles[T]) get(number uint64) T {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.open[number]
}

func (h *handles[T]) remove(number uint64) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer delete(h.open, number)
	return h.open[number]
}

// find returns a value that matches, or the zero value.
func (h *handles[T]) find(matches func(T) bool) (found T) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, value := range h.open {
		if matches(value) {
			return value
		}
	}
	return found
}

func (h *handles[T]) all() []T {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.open))
}

func (h *handles[T]) numbers() []uint64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Keys(h.open))
}

func (h *handles[T]) len() int {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.open)
}
