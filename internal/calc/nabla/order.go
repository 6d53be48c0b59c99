package nabla

import (
	"cmp"
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/format/sqlite"
	"github.com/shardfs/shardfs/internal/source"
)

// findOrder returns the order of the file's basis functions, or "" if that is
// unknown. nablaDFT does not document it. So findOrder looks among the first rows
// for a stored overlap that equals the computed one in exactly one order. Each row
// is checked again before it is reordered.
func (f *format) findOrder() (string, error) {
	const maxRows, maxOverlaps = 1024, 8
	key, overlaps := int64(math.MinInt64), 0
	for rows := 0; rows < maxRows && overlaps < maxOverlaps; rows++ {
		first, found, err := f.data.FirstKey(key, math.MaxInt64)
		if err != nil {
			return "", err
		}
		if !found {
			break
		}
		key = first + 1
		row, err := f.rows.Get(first)
		if err != nil {
			return "", err
		}
		if row.IsNull("S") {
			continue
		}
		overlaps++
		fitting, err := f.fittingOrders(row)
		if source.IsTemporaryOrStale(err) { // other errors are reported when that row is read
			return "", err
		}
		if len(fitting) == 1 { // a molecule along an axis may fit several
			return fitting[0].String(), nil
		}
	}
	f.file.Store.Log.Warn("the order of basis functions is unknown, since the stored overlaps show none of orca, pyscf and e3nn; only the stored files can be read", "source", f.file.At.String())
	return "", nil
}

func (f *format) fittingOrders(row *sqlite.Row) (fitting []basis.Order, err error) {
	numbers := row.Int32s("Z")
	set, err := basis.OnStored(basis.BuiltIn(basisName), numbers)
	if err != nil {
		return nil, err
	}
	n := int64(set.Len())
	bohr, overlap := row.Array("R", array.Float32, int64(len(numbers)), 3), row.Array("S", array.Float32, n, n)
	if row.Err != nil {
		return nil, row.Err
	}
	coords, coordsErr := array.Values[float64](bohr)
	elements, err := array.Values[float64](overlap)
	if err := cmp.Or(coordsErr, err); err != nil {
		return nil, err
	}
	for i := range coords {
		coords[i] /= basis.BohrPerAngstrom
	}
	m, err := set.At(coords)
	if err != nil {
		return nil, err
	}
	for _, order := range basis.Orders {
		deviation, err := m.OverlapDeviation(elements, 0, order)
		if err != nil {
			return nil, err
		}
		if deviation < basis.SameOverlap {
			fitting = append(fitting, order)
		}
	}
	return fitting, nil
}
