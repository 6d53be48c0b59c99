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

// A Group is the positions [From, To) of a directory, such as the calculations of one shard.
type Group struct {
	From, To int
	// Inputs returns the inputs that determine which records are in the group.
	Inputs func() (source.Inputs, error)
	// Files returns the inputs of all the group's source files. It has to stat each one.
	Files func() (source.Inputs, error)
	// Sizes estimates the bytes below each position.
	Sizes func() ([]int64, error)
	// Measure returns the files and sizes that a walk would find below at most [MaxMeasured] of
	// the group's positions, but is far faster. It fails if the walk would meet any error.
	Measure func(from, to int) ([]Measured, error)
}

// MaxMeasured is the most positions for one call of [Group.Measure]. It bounds memory.
const MaxMeasured = 4096

// A Measured is a file or a directory that records may have.
type Measured struct {
	Path  string // below a record
	IsDir bool
	// Sizes has one size for each record. It is negative if the record lacks the entry. A
	// directory has the size 0.
	Sizes []int64
}
