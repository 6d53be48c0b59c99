package loose

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/source"
)

// A shard is the [rowwise.Format] of some calculations in a folder.
type shard struct {
	*looseSource
	folder   folder
	stems    calc.Names
	suffixes []string
	linked   map[int]exportPlace // by row
	owner    cache.Owner
	// basisInputs caches the result of basisFile, by the name of the basis.
	basisInputs sync.Map
}

func (s *shard) calculation(row int) *calculation {
	c := &calculation{looseSource: s.looseSource, at: s.folder.dir, isNPZ: s.suffixes[row] != "", place: s.folder.place}
	if !s.folder.isCalculation {
		name := s.stems.At(row) + s.suffixes[row]
		c.at, c.place = c.at.Join(name), cmp.Or(s.linked[row], c.place.inside(name))
	}
	return c
}

func (s *shard) Location(row int) string { return s.calculation(row).at.String() }

func (s *shard) Version(row int) (inputs source.Inputs, size int64, err error) {
	c := s.calculation(row)
	if c.isNPZ {
		info, err := c.at.Stat()
		return info.Inputs().Separate(), info.Size, c.staleIfGone(err)
	}
	files, err := c.listFiles(c.at)
	for _, f := range files {
		inputs, size = inputs.And(f.Inputs().Separate()), size+f.Size
	}
	return inputs, size, err
}

func (s *shard) Record(row int) (*rowwise.Record, error) {
	c, stem := s.calculation(row), s.stems.At(row)
	r, err := c.read()
	if err != nil {
		return nil, err
	}
	// Only the scalars show whether coordinates are in bohr, and `export --only` may
	// have left them out.
	if r.Scalars == nil && (s.isExport || c.place.ledger != nil) {
		r.Set(rowwise.LengthUnit, rowwise.UnknownUnit)
	}
	// An export names a calculation after its id, with a suffix if another has that too.
	if name := filename.Of(r.Text(calc.CalcID.Name)); stem != name && !strings.HasPrefix(stem, name+"~") {
		setKeeping(r, calc.CalcID.Name, stem)
	}
	if !s.isExport || r.Text(calc.DatasetName.Name) == "" {
		setKeeping(r, calc.DatasetName.Name, path.Join(s.folder.names...))
	}
	r.MayLackAtoms = s.isExport
	r.IsOMol25 = calc.HasOMol25Keys(r.Scalars)
	return r, s.addBasis(r)
}

// basisFile is [rowwise.Options.BasisFile].
func (s *shard) basisFile(name string) (inputs source.Inputs, err error) {
	if known, ok := s.basisInputs.Load(name); ok {
		return known.(source.Inputs), nil
	}
	scalars := new(rowwise.Record)
	scalars.Set(calc.BasisName.Name, name)
	if err := s.addBasis(scalars); err != nil {
		return inputs, err
	}
	for _, f := range scalars.Files {
		inputs = inputs.And(f.Inputs)
	}
	s.basisInputs.Store(name, inputs)
	return inputs, nil
}

// setKeeping sets a scalar that is derived from a calculation's location. A
// different value that the user saved is kept as saved_KEY, unless the calculation
// has a rel_path, which already shows where it came from.
func setKeeping(r *rowwise.Record, key, value string) {
	saved, savedKey := r.Scalar(key), "saved_"+key
	if saved != "" && r.Text(key) != value && r.Scalar(savedKey) == "" && r.Scalar(calc.RelPath.Name) == "" {
		r.Set(savedKey, saved)
	}
	r.Set(key, value)
}

// addBasis adds the file of a basis that is not built in to a record that lacks it.
// It takes the file from the nearest enclosing folder that has it.
func (s *shard) addBasis(r *rowwise.Record) error {
	name := r.Text(calc.BasisName.Name)
	file := calc.BasisFile(name)
	if name == "" || s.folder.isCalculation || slices.Contains(basis.BuiltInNames, basis.Spell(name)) || file == calc.ScalarsName ||
		slices.ContainsFunc(r.Files, func(f rowwise.File) bool { return f.Path == file }) {
		return nil
	}
	for _, dir := range slices.Backward(append(slices.Clip(s.folder.above), s.folder.dir)) {
		switch opened, err := dir.Join(file).Open(); {
		case err == nil:
			opened.CloseIdle()
			r.Files = append(r.Files, rowwise.File{Path: file, Array: rowwise.BytesOf(opened, opened.Size()), Inputs: opened.Inputs().Separate()})
			return nil
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return nil
}
