// Package csh reads the HDF5 files of OMol_CSH: closed-shell calculations of OMol25,
// each a group with the upper triangle of a scrambled Fock matrix.
package csh

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/onefile"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// The datasets of a calculation's group.
const coordsName, elementsName, fockName = "coords", "elements", "fock"

// nameEnding matches the charge and the multiplicity at the end of a group's name.
// They are used if the group lacks those attributes.
var nameEnding = regexp.MustCompile(`_(-?\d{1,3})_(\d{1,3})$`)

// Open returns the folder of a file's datasets. Each top-level group is a dataset.
func Open(file *onefile.File, root *hdf5.Object, name string) calc.Folder {
	return file.Folder(func() (calc.Contents, error) {
		names, err := root.Names()
		if err != nil {
			return calc.Contents{}, err
		}
		tops, err := (&walker{file: file}).children([]*group{{Object: root, names: names}})
		if err != nil {
			return calc.Contents{}, err
		}
		var (
			contents calc.Contents
			own      []*group // the calculations directly in the root
			folders  = make(map[string]calc.Folder)
		)
		for _, top := range tops {
			if top.isCalculation() {
				own = append(own, top)
				continue
			}
			below := filename.Of(top.path)
			if source.IsLitter(below) { // tools would skip an exported folder of that name
				below = filename.Free("_"+below, func(name string) bool { return slices.Contains(names, name) })
			}
			folders[below] = file.Folder(file.Dataset(path.Join(name, below), &format{file, root, []*group{top}}).Contents)
		}
		if own != nil {
			contents, err = file.Dataset(name, &format{file, root, own}).Contents()
		}
		contents.Folders = folders
		return contents, err
	})
}

// A format is the [onefile.Format] of the calculations in and below some groups.
type format struct {
	file *onefile.File
	root *hdf5.Object
	tops []*group
}

func (f *format) Walk(add func(onefile.Member)) (isWhole bool, err error) {
	w := &walker{file: f.file}
	members, err := w.walk(f.tops)
	for _, m := range members {
		add(m)
	}
	return !w.hasLeftOut.Load(), err
}

func (f *format) Describe(r *rowwise.Record, m onefile.Member) error {
	g, err := f.root.At(hdf5.Reference(m.Key), m.Path)
	if err != nil {
		return err
	}
	elements, elementsErr := g.NumbersAt(elementsName, 1)
	coords, coordsErr := g.NumbersAt(coordsName, 2)
	triangle, fockErr := g.NumbersAt(fockName, 1)
	attributes, err := g.Pick("charge", "spin")
	if err := cmp.Or(elementsErr, coordsErr, fockErr, err); err != nil {
		return err
	}
	if parts := nameEnding.FindStringSubmatch(m.Path); parts != nil {
		for i, name := range []string{"charge", "spin"} {
			if attributes[name] == nil {
				attributes[name], _ = strconv.ParseInt(parts[1+i], 10, 64) // the pattern allows nothing else
			}
		}
	}
	charge, chargeErr := integer(attributes, "charge")
	multiplicity, spinErr := integer(attributes, "spin")
	set, err := functionsOf(elements)
	if err := cmp.Or(chargeErr, spinErr, err); err != nil {
		return err
	}
	if n := int64(set.Len()); triangle.Shape()[0] != n*(n+1)/2 || triangle.DType().Kind != npy.Float {
		return fmt.Errorf("has %d of %v in %s, but the triangle of its %d basis functions is %d floats", triangle.Shape()[0], triangle.DType(), fockName, n, n*(n+1)/2)
	}
	r.Add(calc.AtomicNumbers, elements)
	r.Add(calc.Coords, coords)
	r.Files = append(r.Files, unscrambled(g.String(), f.file.At.Cache(), set, coords, triangle))
	r.Set(calc.RelPath.Name, m.Path)
	r.Set(calc.BasisName.Name, basis.OMol25)
	r.Set(calc.OrderName.Name, basis.ORCA.String())
	r.Set(calc.Method.Name, calc.OMol25Method)
	r.Set(calc.Charge.Name, charge)
	r.Set(calc.Multiplicity.Name, multiplicity)
	return nil
}

// integer returns an attribute, which h5py may have stored in any type of number.
func integer(attributes map[string]any, name string) (int64, error) {
	value := attributes[name]
	if list, isList := value.([]any); isList && len(list) == 1 {
		value = list[0]
	}
	switch value := value.(type) {
	case nil:
		return 0, fmt.Errorf("has no attribute %s", name)
	case int64:
		return value, nil
	case uint64:
		if value <= math.MaxInt64 {
			return int64(value), nil
		}
	case float64:
		if float64(int64(value)) == value {
			return int64(value), nil
		}
	}
	return 0, fmt.Errorf("has the attribute %s = %.40q, want an integer", name, fmt.Sprint(value))
}

func functionsOf(elements npy.Array) (*basis.Set, error) {
	if atoms := elements.Shape()[0]; atoms > basis.MaxAtoms {
		return nil, fmt.Errorf("has %d atoms, over the limit of %d", atoms, basis.MaxAtoms)
	}
	numbers, err := array.Values[float64](elements)
	if err != nil {
		return nil, err
	}
	return basis.OnStored(basis.BuiltIn(basis.OMol25), numbers)
}
