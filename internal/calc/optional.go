package calc

import (
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/source"
)

// This file has the optional interfaces of a [Reader], which give fast paths or
// extra information.

// Absent is the size of a file that a calculation does not have.
const Absent = -1

// A Measurer can tell the file sizes of many calculations without opening each
// array.
type Measurer interface {
	// Sizes returns the size of a quantity's file for each row, or [Absent]. It must
	// fail if [Reader.Array] would fail for some row, and may fail for other reasons
	// too.
	Sizes(path string, first, count int) ([]int64, error)
}

// A Scanner reads a quantity of many calculations in one pass.
type Scanner interface {
	// Scan calls take with the elements of all the rows, in order and in pieces.
	Scan(path string, first, count int, take func(elements []byte)) error
}

// A Verifier can check all stored bytes against checksums, including bytes that no
// quantity is read from.
type Verifier interface {
	// VerifyFiles returns an error for each file that is not as it was written.
	VerifyFiles(bar *progress.Bar) []error
}

// An OrbitalReader stores each orbital contiguously. Its orbitals come from the same
// run of the same program as its Fock matrices.
type OrbitalReader interface {
	// Orbitals returns the orbitals of spin "a" or "b", or [ErrAbsent].
	Orbitals(row int, spin string) (Orbitals, error)
}

// Orbitals is a matrix of all stored orbitals of one spin, with one in each row.
type Orbitals struct {
	Array
	// Occupied returns the number of occupied orbitals, which come first, and the
	// inputs of that number.
	Occupied func() (int64, source.Inputs, error)
}

// A Stamper gives `shardfs pack` a [Stamp] for each calculation.
type Stamper interface {
	Stamp(row int) (Stamp, error)
}

// A Stamp identifies one version of a calculation.
type Stamp struct {
	// Text changes when the calculation is rewritten, but not when it is moved or is
	// copied with its time stamps. It goes into the ids of packed shards, so its form
	// must never change.
	Text string
	// MayHaveLostFiles is set if the source has no way to show that all of the
	// calculation's files are present.
	MayHaveLostFiles bool
}
