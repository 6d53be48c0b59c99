//go:build !race && !checkbuffers

package cache

// checked is explained in checked.go.
const checked = false
