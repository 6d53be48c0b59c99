package tree

import "github.com/shardfs/shardfs/views"

// A Grouped directory has runs of entries that are stored together, and so are
// best read by one worker.
type Grouped interface {
	views.Dir
	// Groups returns the runs in order. They cover the last positions of the
	// directory, and each of their entries is a record: a [Bound] directory.
	Groups() ([]Group, error)
}

// A Group is the positions From to To of a directory.
type Group struct {
	From, To int
	// Sizes estimates the bytes below each position.
	Sizes func() ([]int64, error)
}
