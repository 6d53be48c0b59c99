// Package matrix reads any flat range of a matrix that is stored in another form: as a
// triangle, transposed, or in another order. A [SymmetricPart] or [TransposedPart] takes the
// stored data piece by piece, so only one piece needs to be in memory.
package matrix

// A rectangle is rows [top, bottom) and columns [left, right) of a matrix.
type rectangle struct{ top, bottom, left, right int }

func (r rectangle) empty() bool { return r.top >= r.bottom || r.left >= r.right }

// split divides count elements from flat index first, in a matrix of the given width, into
// three rectangles: the end of a row, whole rows, and the start of a row. Any of them may be
// empty.
func split(first, count, width int) (parts [3]rectangle) {
	row, column := first/width, first%width
	if column > 0 {
		n := min(count, width-column)
		parts[0] = rectangle{row, row + 1, column, column + n}
		row, count = row+1, count-n
	}
	whole := count / width
	parts[1] = rectangle{row, row + whole, 0, width}
	parts[2] = rectangle{row + whole, row + whole + 1, 0, count % width}
	return parts
}
