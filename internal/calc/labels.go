package calc

import (
	"strings"

	"github.com/shardfs/shardfs/internal/calc/basis"
)

// OMol25Method is the functional of OMol25's calculations.
const OMol25Method = "wb97m-v"

// OMol25Labels has the basis, order and method of a calculation of OMol25 whose scalars
// name nothing else. They are not values of those columns.
var OMol25Labels = map[string]string{BasisName.Name: basis.OMol25, OrderName.Name: basis.ORCA.String(), Method.Name: OMol25Method}

// SplitParts are the usual values of a split.
var SplitParts = [...]string{"train", "val", "test"}

// IsSplit reports whether the column says which part of a split a calculation is in.
func (c *Column) IsSplit() bool {
	return c.Kind == Text && (c.Name == "split" || strings.HasPrefix(c.Name, "split_"))
}
