// Package h5ad reads the count matrix and the annotations of an AnnData file,
// in the encoding of anndata 0.7 and in the current one.
package h5ad

import (
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
)

// Limits on a matrix, far above any atlas.
const (
	maxCells = 1 << 27
	maxGenes = 1 << 22
)

// A File is an AnnData file: a matrix of cells by genes, and a table for each.
type File struct {
	source.Info
	X        *Matrix
	Obs, Var *Table
}

// Open opens the file at path.
func Open(path source.Path) (*File, error) {
	root, info, err := hdf5.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	f := &File{Info: info}
	if f.X, err = openMatrix(path.Cache(), root); err != nil {
		return nil, err
	}
	if f.Obs, err = openTable(path.Cache(), root, "obs", f.X.Cells); err != nil {
		return nil, err
	}
	f.Var, err = openTable(path.Cache(), root, "var", f.X.Genes)
	return f, err
}

// A Table is a data frame.
type Table struct {
	group *hdf5.Object
	cache *cache.Cache
	rows  int
}

func openTable(c *cache.Cache, root *hdf5.Object, name string, rows int) (*Table, error) {
	group, err := root.Get(name)
	if err != nil {
		return nil, err
	}
	if group.Kind != hdf5.Group {
		return nil, group.Errorf("is in the encoding from before anndata 0.7; read the file with anndata and write it again")
	}
	return &Table{group: group, cache: c, rows: rows}, nil
}

// Index returns the names of the rows.
func (t *Table) Index() ([]string, error) {
	name, err := textAttribute(t.group, "_index")
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, t.group.Errorf("has no attribute _index to name its index")
	}
	column, err := t.Column(name)
	return column.Values, err
}

// Column returns a column, be it plain, categorical or nullable.
func (t *Table) Column(name string) (Column, error) {
	column, err := t.read(t.group, name, 0)
	if err == nil && len(column.Values) != t.rows {
		return Column{}, t.group.Errorf("%s has %d rows, but X has %d", name, len(column.Values), t.rows)
	}
	return column, err
}

// textAttribute returns the value of a string attribute, or "" if it is absent or not a string.
func textAttribute(o *hdf5.Object, name string) (string, error) {
	value, err := o.Attribute(name)
	text, _ := value.(string)
	return text, err
}
