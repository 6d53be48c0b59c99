package catalog

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/csh"
	"github.com/shardfs/shardfs/internal/calc/nabla"
	"github.com/shardfs/shardfs/internal/calc/onefile"
	"github.com/shardfs/shardfs/internal/calc/qh9"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/format/sqlite"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/arrays"
)

// This file opens the published datasets of calculations, each of which is one file.

type databaseOpener func(file *onefile.File, db *sqlite.DB, name string) (calc.Folder, error)

// formatOf returns the function that opens a database of QH9 or nablaDFT. For any
// other database its error matches [ErrUnrecognised].
func formatOf(db *sqlite.DB) (databaseOpener, error) {
	switch {
	case qh9.Is(db):
		return qh9.Open, nil
	case nabla.Is(db):
		return nabla.Open, nil
	}
	tables, advice := slices.Sorted(maps.Keys(db.Tables)), ""
	if db.Tables["systems"].Has("numbers", "positions") {
		advice = ". It is a database of ASE, which holds no matrices"
	}
	return nil, fmt.Errorf("%s %w: it is an SQLite database, but has neither the columns of QH9 nor those of nablaDFT in a table data. Its tables are %q%s",
		db.File.Name(), ErrUnrecognised, tables[:min(len(tables), maxNamed)], advice)
}

// openDatabase opens an SQLite file, and finds its format.
func openDatabase(file source.Path) (*sqlite.DB, databaseOpener, error) {
	db, err := sqlite.Open(file)
	if err != nil {
		return nil, nil, err
	}
	open, err := formatOf(db)
	return db, open, err
}

func isDatabase(file source.Path) (bool, error) {
	_, _, err := openDatabase(file)
	if errors.Is(err, sqlite.ErrNotSQLite) {
		return false, nil
	}
	return err == nil, err
}

// databaseFiles returns the files directly in f whose names say that they are databases.
func databaseFiles(f *survey.Folder) (files []source.Path) {
	for _, e := range f.Entries() {
		if !e.IsDir && !source.IsLitter(e.Name) && sqlite.HasExtension(e.Name) {
			files = append(files, f.Join(e.Name))
		}
	}
	return files
}

func (c *Catalog) addDatabase(s Source, top *survey.Folder) (*tree.View, error) {
	db, open, err := openDatabase(top.Path)
	if err != nil {
		return nil, err
	}
	name := s.datasetName(top)
	folder, err := open(&onefile.File{Store: c.Store, At: top.Path, Info: db.File.Info()}, db, name)
	if err != nil {
		return nil, err
	}
	c.addFact("format", folder.Format)
	return nil, c.addCalculations(s, top, map[string]calc.Folder{calc.Tiers[1]: folder.Below(name)})
}

// isCSH reports whether a file is of OMol_CSH. A damaged file is not, and the view
// of its arrays reports the damage.
func isCSH(file source.Path) (bool, error) {
	root, _, err := hdf5.OpenRoot(file)
	if source.IsTemporary(err) {
		return false, err
	}
	if root == nil {
		return false, nil
	}
	return csh.Is(root)
}

// zippedFile returns the HDF5 file in f, if f is a folder inside a zip file and
// holds exactly one HDF5 file and no subfolder. Otherwise it returns f's own path.
func zippedFile(f *survey.Folder) (file source.Path, ok bool) {
	if info, err := f.Info(); err != nil || !info.IsDir || !f.IsNested() {
		return f.Path, false
	}
	entries := slices.DeleteFunc(slices.Clone(f.Entries()), func(e source.Entry) bool {
		return source.IsLitter(e.Name) || !e.IsDir && !slices.Contains([]string{".h5", ".hdf5"}, strings.ToLower(path.Ext(e.Name)))
	})
	if len(entries) != 1 || entries[0].IsDir {
		return f.Path, false
	}
	return f.Join(entries[0].Name), true
}

func isZippedCSH(f *survey.Folder) (bool, error) {
	if file, ok := zippedFile(f); ok {
		return isCSH(file)
	}
	return false, nil
}

// addCSH adds the calculations of an OMol_CSH file to the store. It also returns a
// view of the file's raw arrays.
func (c *Catalog) addCSH(s Source, top *survey.Folder) (*tree.View, error) {
	file, _ := zippedFile(top)
	root, info, err := hdf5.OpenRoot(file)
	if err != nil {
		return nil, err
	}
	name := s.datasetName(top)
	folder := csh.Open(&onefile.File{Store: c.Store, At: file, Info: info}, root, name)
	c.addFact("format", "OMol_CSH")
	c.addFact("packed_bytes", tree.Size(info.Size))
	// Leave out the arrays if the command selects calculations. It would otherwise
	// process all of them too.
	isChoosing := c.opts.OneTier || c.opts.ChosenOnly && (c.opts.Tier != "" || !c.opts.Query.IsZero())
	if err := c.addCalculations(s, top, map[string]calc.Folder{calc.Tiers[1]: folder.Below(name)}); err != nil || c.opts.Kind != "" || isChoosing {
		return nil, err
	}
	return arrays.Open(c.Log, s.Name, top, c.arrayOptions())
}
