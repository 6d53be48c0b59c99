// Package nabla reads the Hamiltonian databases of nablaDFT: ωB97X-D/def2-SVP
// calculations of drug-like molecules, in SQLite files.
package nabla

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/onefile"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/format/sqlite"
)

const (
	dataTable, idTable, basisTable = "data", "dataset_ids", "basisset"

	basisName = "def2-svp"
	method    = "wb97x-d"
)

var (
	values      = []string{"Z", "E"}
	arrays      = []string{"R", "F", "H", "S", "C"}
	idValues    = []string{"MOSES_ID", "CONFORMER_ID"}
	basisValues = []string{"Z", "orbitals"}
)

// Is reports whether a database has the table of nablaDFT's calculations.
func Is(db *sqlite.DB) bool { return db.Tables[dataTable].Has(slices.Concat(values, arrays)...) }

// Open returns the folder of a database's one dataset.
func Open(file *onefile.File, db *sqlite.DB, name string) (calc.Folder, error) {
	data, ids, shells := db.Tables[dataTable], db.Tables[idTable], db.Tables[basisTable]
	if !ids.Has(idValues...) || !ids.IsKey("id") || !data.IsKey("id") || !shells.Has(basisValues...) {
		return calc.Folder{}, fmt.Errorf("%s: has the table %s of nablaDFT, but lacks %s, %s or the primary key id", file.At, dataTable, idTable, basisTable)
	}
	f := &format{file: file, data: data, rows: data.Select(values, arrays), ids: ids.Select(idValues, nil)}
	if err := f.readBasis(shells); err != nil {
		return calc.Folder{}, err
	}
	f.order = parallel.Once(f.findOrder)
	dataset := file.Dataset(name, f)
	dataset.IsWholeFile = true
	folder := file.Folder(dataset.Contents)
	folder.Format = "nablaDFT"
	return folder, nil
}

type format struct {
	file      *onefile.File
	data      *sqlite.Table
	rows, ids *sqlite.Selection
	// functions has the number of basis functions of each element.
	functions map[int32]int64
	// unusual has the elements whose shells are not those of def2-SVP.
	unusual map[int32]bool
	order   func() (string, error)
}

func (f *format) readBasis(shells *sqlite.Table) error {
	f.functions, f.unusual = make(map[int32]int64), make(map[int32]bool)
	return shells.Select(basisValues, nil).Each(func(row *sqlite.Row) error {
		const maxL = 10
		number, ls := row.Int("Z"), row.Int32s("orbitals")
		if row.Err != nil || number < 1 || number > basis.MaxNumber || slices.ContainsFunc(ls, func(l int32) bool { return l < 0 || l > maxL }) {
			return fmt.Errorf("%s: row %d of %s %w", f.file.At, row.Key, basisTable, cmp.Or(row.Err, errors.New("is not the shells of an element")))
		}
		f.functions[int32(number)] = 0
		for _, l := range ls {
			f.functions[int32(number)] += 2*int64(l) + 1
		}
		f.unusual[int32(number)] = !hasUsualShells(int16(number), ls)
		return nil
	})
}

// hasUsualShells reports whether ls, in any order, are the angular momenta of the
// shells that def2-SVP gives an element.
func hasUsualShells(number int16, ls []int32) bool {
	usual, err := basis.BuiltIn(basisName).Element(number)
	slices.Sort(ls)
	return err == nil && slices.EqualFunc(ls, usual.ShellsIn(basis.PySCF), func(l int32, s *basis.Shell) bool { return int(l) == s.L })
}

// Walk reads only the small table of ids, with two checks on the table of data. No
// calculation may lie in a gap between the ids' keys, since it would have no name
// and be silently missing. And the last id must have its calculation, which it does
// not in a file that was cut to its first rows.
func (f *format) Walk(add func(onefile.Member)) (isWhole bool, err error) {
	next := int64(math.MinInt64)
	refuseUnnamed := func(last int64) error {
		key, found, err := f.data.FirstKey(next, last)
		if found {
			return fmt.Errorf("%s: the row %d of %s has none in %s", f.file.At, key, dataTable, idTable)
		}
		return err
	}
	err = f.ids.Each(func(row *sqlite.Row) error {
		if row.Key > next {
			if err := refuseUnnamed(row.Key - 1); err != nil {
				return err
			}
		}
		next = row.Key + 1
		add(onefile.Member{Key: row.Key, Path: fmt.Sprintf("%d_%d", row.Int("MOSES_ID"), row.Int("CONFORMER_ID"))})
		if row.Err != nil {
			return fmt.Errorf("%s: row %d of %s %w", f.file.At, row.Key, idTable, row.Err)
		}
		return nil
	})
	if err == nil && next > math.MinInt64 {
		if _, err = f.rows.Get(next - 1); err != nil {
			err = fmt.Errorf("%s: the last id in %s: %w", f.file.At, idTable, err)
		}
	}
	if err != nil {
		return false, err
	}
	return true, refuseUnnamed(math.MaxInt64)
}

func (f *format) Describe(r *rowwise.Record, m onefile.Member) error {
	row, err := f.rows.Get(m.Key)
	if err != nil {
		return err
	}
	numbers := row.Int32s("Z")
	nbas, err := f.countFunctions(numbers)
	if err := cmp.Or(row.Err, err); err != nil {
		return err
	}
	atoms := int64(len(numbers))
	r.Add(calc.AtomicNumbers, array.Of(array.Int32, []int64{atoms}, numbers))
	r.Add(calc.Coords, row.Array("R", array.Float32, atoms, 3))
	addIfStored := func(path, column string, shape ...int64) {
		if !row.IsNull(column) {
			blob := row.Array(column, array.Float32, shape...)
			r.Files = append(r.Files, rowwise.File{Path: path, Array: blob, Retire: blob.Retire})
		}
	}
	addIfStored(calc.Forces, "F", atoms, 3)
	addIfStored(calc.Spins[0].Fock, "H", nbas, nbas)
	addIfStored(calc.Overlap, "S", nbas, nbas)
	addIfStored("matrix_C.npy", "C", nbas, nbas) // the dataset's code and its README disagree on what it is

	if !slices.ContainsFunc(numbers, func(number int32) bool { return f.unusual[number] }) {
		r.Set(calc.BasisName.Name, basisName)
		r.SetLater(calc.OrderName.Name, f.order)
	}
	r.Set(calc.Method.Name, method)
	r.Set(calc.Charge.Name, int64(0))
	r.Set(calc.Multiplicity.Name, int64(1))
	r.Set(rowwise.LengthUnit, "bohr")
	if !row.IsNull("E") {
		r.Set(calc.TotalEnergy.Name, row.Float("E"))
	}
	var molecule, conformer int64
	_, err = fmt.Sscanf(m.Path, "%d_%d", &molecule, &conformer)
	r.Set("moses_id", molecule)
	r.Set("conformer_id", conformer)
	r.Set(calc.NBas.Name, nbas)
	return cmp.Or(row.Err, err)
}

func (f *format) countFunctions(numbers []int32) (count int64, err error) {
	if len(numbers) == 0 {
		return 0, errors.New("has no atoms")
	}
	for _, number := range numbers {
		functions, isListed := f.functions[number]
		if !isListed {
			return 0, fmt.Errorf("has %d in Z, which is no element of the table %s", number, basisTable)
		}
		count += functions
	}
	if count > calc.MaxBasis {
		return 0, fmt.Errorf("has %d basis functions, over the limit of %d", count, calc.MaxBasis)
	}
	return count, nil
}
