// Package qh9 reads the SQLite files of QH9, Stable and Dynamic: B3LYP/def2-SVP
// Hamiltonians of small molecules, in PySCF's order.
package qh9

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/onefile"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/format/sqlite"
)

const (
	tableName = "data"
	basisName = "def2-svp"
	// method is PySCF's name for B3LYP with VWN5. In current PySCF, "b3lyp" means
	// another variant.
	method = "b3lyp5"
)

var (
	stableValues  = []string{"id", "N", "Z"}
	dynamicValues = []string{"id", "N", "Z", "geo_id", "epot", "ekin", "etot", "time", "converged"}
	arrays        = []string{"pos", "Ham"}
)

// Is reports whether a database has the table of QH9.
func Is(db *sqlite.DB) bool {
	return db.Tables[tableName].Has(slices.Concat(stableValues, arrays)...)
}

// Open returns the folder of a database's one dataset.
func Open(file *onefile.File, db *sqlite.DB, name string) (calc.Folder, error) {
	table := db.Tables[tableName]
	f := &format{isDynamic: table.Has("geo_id")}
	var served onefile.Format = f
	switch {
	case f.isDynamic && !table.Has(dynamicValues...):
		return calc.Folder{}, fmt.Errorf("%s: has the geo_id of QH9 Dynamic, but not all of the columns %v", file.At, dynamicValues)
	case f.isDynamic:
		f.ids, f.rows = table.Select([]string{"id", "geo_id"}, nil), table.Select(dynamicValues, arrays)
	default:
		f.ids, f.rows = table.Select([]string{"id"}, nil), table.Select(stableValues, arrays)
		if table.IsKey("id") { // a copy made by CREATE TABLE AS has no primary key
			served = keyed{f}
		}
	}
	f.dataset = file.Dataset(name, served)
	f.dataset.IsWholeFile, f.splits = true, newSplits(f.dataset)
	folder := file.Folder(f.dataset.Contents)
	folder.Format = "QH9 Stable"
	if f.isDynamic {
		folder.Format = "QH9 Dynamic"
	}
	return folder, nil
}

type format struct {
	isDynamic bool
	ids, rows *sqlite.Selection
	dataset   *onefile.Dataset
	splits    *splits
}

func (f *format) Walk(add func(onefile.Member)) (isWhole bool, err error) {
	return true, f.ids.Each(func(row *sqlite.Row) error {
		id := strconv.FormatInt(row.Int("id"), 10)
		if f.isDynamic {
			id += "_" + strconv.FormatInt(row.Int("geo_id"), 10)
		}
		if row.Err != nil {
			return fmt.Errorf("%s: row %d %w", f.dataset.At, row.Key, row.Err)
		}
		add(onefile.Member{Key: row.Key, Path: id})
		return nil
	})
}

// keyed is the format of a table whose primary key is the id. It is a
// [onefile.Finder].
type keyed struct{ *format }

func (f keyed) Find(id string) (m onefile.Member, found bool, err error) {
	key, _ := strconv.ParseInt(id, 10, 64)
	if strconv.FormatInt(key, 10) == id {
		_, found, err = f.ids.At(key)
	}
	return onefile.Member{Key: key, Path: id}, found, err
}

func (f *format) Describe(r *rowwise.Record, m onefile.Member) error {
	row, err := f.rows.Get(m.Key)
	if err != nil {
		return err
	}
	numbers, atoms := row.Int32s("Z"), row.Int("N")
	if row.Err == nil && int64(len(numbers)) != atoms {
		return fmt.Errorf("has N = %d, but %d atomic numbers in Z", atoms, len(numbers))
	}
	set, err := basis.OnStored(basis.BuiltIn(basisName), numbers)
	if err := cmp.Or(row.Err, err); err != nil {
		return err
	}
	r.Add(calc.AtomicNumbers, array.Of(array.Int32, []int64{atoms}, numbers))
	r.Add(calc.Coords, row.Array("pos", array.Float64, atoms, 3))
	fock := row.Array("Ham", array.Float64, int64(set.Len()), int64(set.Len()))
	r.Files = append(r.Files, rowwise.File{Path: calc.Spins[0].Fock, Array: fock, Retire: fock.Retire})
	r.Set(calc.BasisName.Name, basisName)
	r.Set(calc.OrderName.Name, basis.PySCF.String())
	r.Set(calc.Method.Name, method)
	r.Set(calc.Charge.Name, int64(0))
	r.Set(calc.Multiplicity.Name, int64(1))
	if f.isDynamic {
		addDynamic(r, row)
		r.SetLater("split_geometry", func() (string, error) { return f.splits.byGeometry(m) })
		r.SetLater("split_mol", func() (string, error) { return f.splits.byMolecule(m) })
	} else {
		r.SetLater("split_random", func() (string, error) { return f.splits.random(m) })
		r.Set("split_size", splitBySize(atoms))
	}
	return row.Err
}

// addDynamic adds the scalars of a step of molecular dynamics.
func addDynamic(r *rowwise.Record, row *sqlite.Row) {
	r.Set(rowwise.LengthUnit, "bohr")
	for _, column := range []string{"id", "geo_id", "converged"} {
		if !row.IsNull(column) {
			r.Set(column, row.Int(column))
		}
	}
	for _, names := range [][2]string{{calc.TotalEnergy.Name, "epot"}, {"ekin", "ekin"}, {"etot", "etot"}, {"time", "time"}} {
		if key, column := names[0], names[1]; !row.IsNull(column) {
			r.Set(key, row.Float(column))
		}
	}
}
