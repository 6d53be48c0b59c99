package rowwise

import (
	"strconv"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/calc"
)

// Layouts interns layouts, so that similar calculations share one. The zero value is
// ready to use.
type Layouts struct{ byKey sync.Map }

// of returns the layout of a calculation.
func (all *Layouts) of(cells []cell, quantities []calc.Quantity, hasBasis, isOMol25 bool) *calc.Layout {
	l := calc.Layout{Columns: make([]*calc.Column, len(cells)), Quantities: quantities, HasBasis: hasBasis, IsOMol25: isOMol25}
	for i, c := range cells {
		l.Columns[i], l.LacksUnit = &cells[i].Column, l.LacksUnit || c.Name == LengthUnit && c.value == UnknownUnit
	}
	return all.intern(l)
}

// intern returns the shared layout that equals l. The result keeps no reference to l
// or its strings.
func (all *Layouts) intern(l calc.Layout) *calc.Layout {
	key := make([]byte, 0, 512)
	for _, flag := range []bool{l.HasBasis, l.IsOMol25, l.LacksUnit} {
		key = strconv.AppendBool(key, flag)
	}
	for _, c := range l.Columns {
		key = strconv.AppendInt(append(append(key, c.Name...), 0, byte(c.Kind)), int64(c.Width), 10)
		key = strconv.AppendBool(strconv.AppendBool(key, c.IsNull), c.HasLargeInteger)
	}
	for _, q := range l.Quantities {
		key = append(append(append(key, '/'), q.Path...), 0, byte(q.Form))
	}
	if known, ok := all.byKey.Load(string(key)); ok {
		return known.(*calc.Layout)
	}
	own := l
	own.Columns, own.Quantities = nil, nil
	for _, q := range l.Quantities {
		own.Quantities = append(own.Quantities, calc.Quantity{Path: strings.Clone(q.Path), Form: q.Form})
	}
	for _, c := range l.Columns {
		column := *c
		column.Name = strings.Clone(c.Name)
		own.Columns = append(own.Columns, &column)
	}
	known, _ := all.byKey.LoadOrStore(string(key), &own)
	return known.(*calc.Layout)
}
