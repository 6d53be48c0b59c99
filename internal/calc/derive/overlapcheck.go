package derive

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/matrix"
)

// CheckOverlap compares all of a calculation's stored overlap with the computed one,
// and reports whether there is one.
func CheckOverlap(c calc.Calc) (isStored bool, err error) {
	if !hasForm(c, calc.Overlap, calc.Square) {
		return false, nil
	}
	stored, err := c.Array(calc.Overlap)
	if calc.IsAbsent(err) {
		return false, nil
	}
	if err != nil {
		return true, err
	}
	m, err := MoleculeOf(c)
	if err != nil {
		return true, err
	}
	if err := m.checkOverlap(); err != nil { // its error names the order or unit that fits
		return true, err
	}
	const band = matrix.Tile * matrix.Tile
	for first, count := 0, m.Len()*m.Len(); first < count; first += band {
		elements, err := array.Slice[float64](stored, int64(first), int64(min(band, count-first)))
		if err != nil {
			return true, err
		}
		deviation, err := m.OverlapDeviation(elements, first, m.Order)
		if err != nil {
			return true, err
		}
		if deviation >= basis.SameOverlap {
			return true, c.Errorf("has an overlap that differs by %.2g from what its atoms give in %s's order of the basis %s", deviation, m.Order, m.Basis.Name)
		}
	}
	return true, nil
}
