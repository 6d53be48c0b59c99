//go:build race || checkbuffers

package cache

// checked turns on the checks of buffer use, which cost time and memory. All
// buffers then live on the Go heap, where the race detector sees them, and are
// overwritten when they are freed. Each borrower gets an Entry of its own, so
// that a second Release panics even while others hold the same buffer.
const checked = true
