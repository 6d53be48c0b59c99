package csh

import (
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/matrix"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/npy"
)

// The program that wrote OMol_CSH meant to reorder each shell's functions from
// ORCA's sequence of m to −l … l, and to flip the signs where |m| ≥ 3. But it split
// each atom's functions into shells as if the shells were sorted by l, which in this
// basis they are not. This file undoes the result.

// An arrangement says where ORCA's functions are in a stored matrix: function i is at
// from[i], times −1 where negated[i] is set.
type arrangement struct {
	from    []int32
	negated []bool
}

// moved returns the arrangement that results if that program assumes each atom's
// shells to be in the order shellsOf.
func moved(set *basis.Set, shellsOf basis.Order) arrangement {
	a := arrangement{make([]int32, 0, set.Len()), make([]bool, 0, set.Len())}
	for _, element := range set.Elements {
		for _, shell := range element.ShellsIn(shellsOf) {
			middle := int32(len(a.from) + shell.L)
			a.from, a.negated = append(a.from, middle), append(a.negated, false)
			for m := range int32(shell.L) {
				a.from, a.negated = append(a.from, middle+m+1, middle-m-1), append(a.negated, m >= 2, m >= 2)
			}
		}
	}
	return a
}

// scrambled returns the arrangement of the published files.
func scrambled(set *basis.Set) arrangement { return moved(set, basis.E3NN) }

// unscrambled returns the Fock matrix in ORCA's order. Every read of it first
// requires [checkScrambled] to pass.
func unscrambled(location string, c *cache.Cache, set *basis.Set, coords, triangle npy.Array) rowwise.File {
	stored := matrix.Symmetric(c, triangle, set.Len())
	fock := matrix.Permuted(c, stored, func() *matrix.Permutation {
		a := scrambled(set)
		return matrix.PermuteSquare(a.from, a.negated)
	})
	check := parallel.Once(func() (struct{}, error) { return struct{}{}, checkScrambled(location, set, coords, stored) })
	return rowwise.File{Path: calc.Spins[0].Fock, Array: fock, WorkingSet: 8 * triangle.Shape()[0], Check: func() error {
		_, err := check()
		return err
	}}
}

// checkScrambled refuses a matrix that is not arranged like the published ones,
// since unscrambling would then corrupt it. It tests the row of each atom's tightest
// s function, which is roughly the same row of the overlap times an energy. That
// function comes first in its atom, so its row is the same in every arrangement.
func checkScrambled(location string, set *basis.Set, coords, stored npy.Array) error {
	angstrom, err := array.Values[float64](coords)
	if err != nil {
		return err
	}
	m, err := set.At(angstrom)
	if err != nil {
		return fmt.Errorf("%s %w", location, err)
	}
	rows, found, err := m.CoreRows(stored)
	if err != nil {
		return err
	}
	expected := make([][]float64, len(rows))
	for i, row := range rows {
		expected[i] = make([]float64, m.Len())
		if err := m.Overlap(expected[i], row*m.Len(), basis.ORCA); err != nil {
			return err
		}
		for j := range expected[i] {
			expected[i][j] *= found[i][row]
		}
	}
	restored := scrambled(set).undo(found)
	fit, err := m.FitFock(rows, restored)
	if err != nil {
		return err
	}
	const refusal = "%s: its Fock matrix is not in the scrambled order of OMol_CSH as published, so it cannot be put back: %s. The stored triangle is under /arrays"
	own := misfit(restored, expected)
	for _, other := range alternatives(set) {
		// The margin keeps rounding from deciding between arrangements that give the
		// same rows.
		if misfit(other.undo(found), expected) < 0.99*own-1e-6 {
			return fmt.Errorf(refusal, location, "it fits "+other.name+" better")
		}
	}
	if fit.Telling && !fit.Fits(basis.ORCA) {
		return fmt.Errorf(refusal, location, fmt.Sprintf("it fits its geometry with a cosine of only %.2f", fit.Cosines[basis.ORCA]))
	}
	return nil
}

type namedArrangement struct {
	name string
	arrangement
}

// alternatives returns the arrangements that a corrected file might have.
func alternatives(set *basis.Set) []namedArrangement {
	all := []namedArrangement{{"ORCA's shells with m from −l to l", moved(set, basis.ORCA)}}
	for _, order := range basis.Orders {
		from, negated := set.Permutation(order, basis.ORCA)
		all = append(all, namedArrangement{order.String() + "'s order", arrangement{from, negated}})
	}
	return all
}

// undo returns rows with their columns in ORCA's order.
func (a arrangement) undo(rows [][]float64) [][]float64 {
	undone := slices.Clone(rows)
	for i, row := range rows {
		undone[i] = make([]float64, len(row))
		for j, from := range a.from {
			undone[i][j] = row[from]
			if a.negated[j] {
				undone[i][j] = -row[from]
			}
		}
	}
	return undone
}

// misfit returns the sum of the squared differences.
func misfit(found, expected [][]float64) (sum float64) {
	for i := range found {
		for j, value := range found[i] {
			sum += (value - expected[i][j]) * (value - expected[i][j])
		}
	}
	return sum
}
