package tree

import (
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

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
	// Inputs returns what decides which records those are.
	Inputs func() (source.Inputs, error)
	// Files returns all source files behind them, which takes a stat of each.
	Files func() (source.Inputs, error)
	// Sizes estimates the bytes below each position.
	Sizes func() ([]int64, error)
	// Measure returns what a walk would find below some of the positions, up to
	// [MaxMeasured], in far less time. It fails if the walk would meet any error.
	Measure func(from, to int) ([]Measured, error)
}

// MaxMeasured bounds the memory that measuring takes.
const MaxMeasured = 4096

// A Measured is a file or a directory that records may have.
type Measured struct {
	Path  string // below a record
	IsDir bool
	// Sizes are by record. One is negative if the record lacks the entry, and
	// else 0 for a directory.
	Sizes []int64
}
