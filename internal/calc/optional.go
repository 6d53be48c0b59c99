package calc

import "github.com/shardfs/shardfs/internal/source"

// This file has the methods that a [Reader] may add, to be faster or to tell more.

// Absent is the size of a file that a calculation does not have.
const Absent = -1

// A Measurer has the sizes of many calculations' files at hand.
type Measurer interface {
	// Sizes returns the bytes of a quantity's file in each row, or [Absent]. It may
	// fail for any reason, and must if [Reader.Array] would for some row.
	Sizes(path string, first, count int) ([]int64, error)
}

// A Scanner reads a quantity of many calculations in one pass.
type Scanner interface {
	// Scan hands over the elements of all rows in order, in pieces.
	Scan(path string, first, count int, take func(elements []byte)) error
}

// A Verifier has checksums of stored bytes that no quantity may need.
type Verifier interface {
	// VerifyFiles returns an error for each file that is not as it was written.
	VerifyFiles() []error
}

// An OrbitalReader stores one orbital after another, and from the same run of the
// same program as the Fock matrix.
type OrbitalReader interface {
	// Orbitals returns those of a spin, or [ErrAbsent].
	Orbitals(row int, spin string) (Orbitals, error)
}

// Orbitals are all that are stored of one spin, with one in each row.
type Orbitals struct {
	Array
	// Occupied returns how many of the first are occupied, and what says so.
	Occupied func() (int64, source.Inputs, error)
}

// A Stamper tells pack more of its calculations.
type Stamper interface {
	Stamp(row int) (Stamp, error)
}

// A Stamp stands for one version of a calculation.
type Stamp struct {
	// Text changes when the calculation is written again, and not when it is moved or
	// is copied with its times. It goes into the ids of packed shards, so it must stay
	// as it is in every release.
	Text string
	// MayHaveLostFiles is set unless something shows that all of it is there.
	MayHaveLostFiles bool
}
