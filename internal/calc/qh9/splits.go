package qh9

import (
	"cmp"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/shuffle"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/onefile"
)

// This file reproduces the official splits. They are not stored: QH9's loader
// computes them by shuffling the positions of the rows with fixed seeds.

const (
	splitSeed = 43
	// geometries is the number of consecutive rows for each molecule in QH9 Dynamic.
	geometries = 100
)

// A part is an index into calc.SplitParts.
type part uint8

const (
	train part = iota
	validation
	test
)

// partsOf returns the part of each item, given the items in their shuffled order.
func partsOf(shuffled []uint32) []part {
	n := float64(len(shuffled))
	trained, validated := int(0.8*n), int(0.1*n)
	parts := make([]part, len(shuffled))
	for rank, item := range shuffled {
		switch {
		case rank >= trained+validated:
			parts[item] = test
		case rank >= trained:
			parts[item] = validation
		}
	}
	return parts
}

func splitBySize(atoms int64) string {
	switch {
	case atoms <= 20:
		return calc.SplitParts[train]
	case atoms <= 22:
		return calc.SplitParts[validation]
	}
	return calc.SplitParts[test]
}

// splits computes the splits that depend on the number of rows. As in QH9's loader,
// rows after the last whole molecule of Dynamic belong to no part.
type splits struct {
	dataset                         *onefile.Dataset
	ofRows, ofGeometries, molecules func() ([]part, error)
}

func newSplits(d *onefile.Dataset) *splits {
	once := func(draw func(rows int64) []part) func() ([]part, error) {
		return parallel.Once(func() ([]part, error) {
			rows, err := d.Len()
			return draw(int64(rows)), err
		})
	}
	return &splits{
		dataset:   d,
		ofRows:    once(func(rows int64) []part { return partsOf(shuffle.NumPy(splitSeed, rows)) }),
		molecules: once(func(rows int64) []part { return partsOf(shuffle.Python(splitSeed, rows/geometries)) }),
		ofGeometries: once(func(rows int64) (parts []part) {
			for last := int64(geometries - 1); last < rows; last += geometries {
				parts = append(parts, partsOf(shuffle.NumPy(uint32(last), geometries))...)
			}
			return parts
		}),
	}
}

func (s *splits) random(m onefile.Member) (string, error) { return s.nameOf(m, s.ofRows, 1) }

func (s *splits) byGeometry(m onefile.Member) (string, error) { return s.nameOf(m, s.ofGeometries, 1) }

func (s *splits) byMolecule(m onefile.Member) (string, error) {
	return s.nameOf(m, s.molecules, geometries)
}

// nameOf returns the name of the part that m is in. Each item of the split is
// rowsOfItem consecutive rows.
func (s *splits) nameOf(m onefile.Member, split func() ([]part, error), rowsOfItem int) (string, error) {
	parts, splitErr := split()
	row, err := s.dataset.Position(m)
	if err := cmp.Or(splitErr, err); err != nil || row/rowsOfItem >= len(parts) {
		return "", err
	}
	return calc.SplitParts[parts[row/rowsOfItem]], nil
}
