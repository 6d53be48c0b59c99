package cells

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/h5ad"
)

// A screen is the raw file of one context, which holds its cells.
type screen struct {
	rawFile
	*h5ad.File
	genes, barcodes  []string
	targets, batches h5ad.Column

	roles   []role  // set by assignRoles
	columns []int32 // of X, for each gene that selectGenes was given
}

func openScreens(c *config) ([]*screen, error) {
	screens := make([]*screen, len(c.contexts))
	return screens, parallel.For(len(screens), parallel.IO, func(i int) error {
		screens[i] = &screen{rawFile: c.contexts[i]}
		return screens[i].open()
	})
}

func (s *screen) open() (err error) {
	if s.File, err = h5ad.Open(s.file); err != nil {
		return err
	}
	return parallel.Do(
		func() (err error) { s.barcodes, err = s.Obs.Index(); return err },
		func() (err error) { s.targets, err = s.Obs.Column("gene"); return err },
		func() (err error) { s.batches, err = s.Obs.Column("gem_group"); return err },
		func() (err error) { s.genes, err = s.Var.Index(); return err },
	)
}

func (s *screen) cellID(row int) string {
	return s.context + "|" + s.batches.Values[row] + "|" + s.barcodes[row]
}

// selectGenes finds the column of each gene.
func (s *screen) selectGenes(ids []string) error {
	const repeated = -1
	columns := make(map[string]int32, len(s.genes))
	for column, id := range s.genes {
		if _, seen := columns[id]; seen {
			column = repeated
		}
		columns[id] = int32(column)
	}
	s.columns = make([]int32, len(ids))
	for i, id := range ids {
		switch column, found := columns[id]; {
		case !found:
			return fmt.Errorf("%s: lacks the gene %q, which the manifest lists", s.path, id)
		case column == repeated:
			return fmt.Errorf("%s: has the gene %q more than once", s.path, id)
		default:
			s.columns[i] = column
		}
	}
	return nil
}

// A cell is a row of a screen.
type cell struct {
	*screen
	row int
}

func (c cell) id() string { return c.cellID(c.row) }

// labels are the text that describes a cell.
var labels = []struct {
	name  string
	value func(cell) string
}{
	{"cell_id", cell.id},
	{"context", func(c cell) string { return c.context }},
	{"target", func(c cell) string { return c.targets.Str(c.row) }},
	{"source_batch", func(c cell) string { return c.batches.Str(c.row) }},
}
