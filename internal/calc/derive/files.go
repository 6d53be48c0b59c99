// Package derive computes files from a calculation's stored data: its matrices in other
// orders, its overlap and density, and the text formats of chemistry programs. [Files] lists
// all files of a calculation, stored or computed.
package derive

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// A File describes a file that a calculation may have. Exactly one of Array and Text is set.
type File struct {
	Path string // within the calculation
	Form calc.Form
	// IsStored is true if the file is the stored quantity at Path, and is not computed.
	IsStored bool
	// Present reports whether a calculation has the file. It is nil if every calculation of the
	// layout does.
	Present func(calc.Calc) (bool, error)
	// Array and Text open the file. If it is missing, their error matches [calc.IsAbsent].
	Array func(calc.Calc) (calc.Array, error)
	Text  func(calc.Calc) (Text, error)
}

// A Text is the content of a file that is not an array.
type Text struct {
	Content interface {
		io.ReaderAt
		Size() int64
	}
	Inputs source.Inputs
	// InMemory is true if reading Content needs no decoding and no I/O.
	InMemory bool
	// Check, if set, must pass before any of it is served.
	Check func() error
	// Loss, if set, says which value of the calculation the content cannot express.
	Loss error
}

func textOf(content []byte, inputs source.Inputs) Text {
	return Text{Content: bytes.NewReader(content), Inputs: inputs, InMemory: true}
}

// Files returns the files of a layout's calculations, in listing order. with names the
// [Extras] to include.
//
// A source, such as an export, may have a stored copy of a computed file. That file is
// listed even if with does not ask for it, and fails unless the copy matches.
func Files(l *calc.Layout, with []string) []File {
	var files []File
	for _, f := range table(l) {
		stored := l.Quantity(f.Path)
		isAsked := !slices.ContainsFunc(f.extras, func(name string) bool { return !slices.Contains(with, name) })
		switch {
		case f.IsStored, isAsked && stored == nil:
			files = append(files, f.File)
		case stored != nil:
			files = append(files, asCopy(f.File, isAsked))
		}
	}
	return files
}

// Split divides a layout's stored quantities into original data, and copies of files that
// can be computed from that data.
func Split(l *calc.Layout) (own []calc.Quantity, copies []File) {
	for _, f := range table(l) {
		stored := l.Quantity(f.Path)
		if f.IsStored {
			own = append(own, *stored)
		} else if stored != nil {
			copies = append(copies, asCopy(f.File, false))
		}
	}
	return own, copies
}

// A row is a file, and the names that --with must all have to add it.
type row struct {
	File
	extras []string
}

// table returns every file that a calculation of the layout can have.
func table(l *calc.Layout) []row {
	computed := computedFiles(l)
	isComputed := func(path string) bool {
		return slices.ContainsFunc(computed, func(c placedRow) bool { return c.Path == path })
	}
	rows := []row{{File: File{Path: calc.ScalarsName, Text: scalarsJSON}}}
	addAfter := func(path string) {
		for _, c := range computed {
			if c.after == path {
				rows = append(rows, c.row)
			}
		}
	}
	for _, q := range l.Quantities {
		if !isComputed(q.Path) {
			rows = append(rows, row{File: storedFile(q)})
			addAfter(q.Path)
		}
	}
	addAfter("")
	return rows
}

// A placedRow is a computed file and its place in the listing. It comes right after the
// quantity whose path is after, or at the end if after is empty.
type placedRow struct {
	row
	after string
}

func computedFiles(l *calc.Layout) (all []placedRow) {
	var matrices []File
	for _, q := range l.Quantities {
		matrices = append(matrices, storedFile(q))
	}
	var onRequest []string // the paths in matrices that need --with density
	for _, spin := range calc.Spins {
		density, ok := densityFile(l, spin)
		if !ok {
			continue
		}
		after := lastOf(l, spin.OccupiedOccupations, spin.AllOrbitals)
		all = append(all, placedRow{row{density, []string{densityName}}, after})
		if l.Quantity(density.Path) != nil {
			density = asCopy(density, true)
		} else {
			onRequest = append(onRequest, density.Path)
		}
		matrices = slices.DeleteFunc(matrices, func(f File) bool { return f.Path == density.Path })
		matrices = slices.Insert(matrices, 1+slices.IndexFunc(matrices, func(f File) bool { return f.Path == after }), density)
	}
	hasGeometry := missingForGeometry(l) == ""
	if hasGeometry {
		all = append(all, placedRow{row{File: File{Path: GeometryName, Present: having(l, calc.Coords), Text: geometryXYZ}}, lastOf(l, calc.Coords, calc.Forces)})
	}
	for _, e := range extras {
		for _, f := range e.files(l, matrices) {
			// Without a geometry a stored copy is served as it is, and any other file fails with the cause.
			if !hasGeometry && l.Quantity(f.Path) != nil {
				continue
			}
			needed := []string{e.name}
			if slices.Contains(onRequest, strings.TrimPrefix(f.Path, e.name+"/")) {
				needed = append(needed, densityName)
			}
			all = append(all, placedRow{row: row{f, needed}})
		}
	}
	return all
}

// lastOf returns the last of some paths that a layout has.
func lastOf(l *calc.Layout, paths ...string) (last string) {
	for _, q := range l.Quantities {
		if slices.Contains(paths, q.Path) {
			last = q.Path
		}
	}
	return last
}

// having returns the [File.Present] of a file that exists whenever the quantity at path
// does.
func having(l *calc.Layout, path string) func(calc.Calc) (bool, error) {
	if !l.Quantity(path).Optional {
		return nil
	}
	return has(path)
}

func has(path string) func(calc.Calc) (bool, error) {
	return func(c calc.Calc) (bool, error) { return c.Has(path) }
}

func storedFile(q calc.Quantity) File {
	f := File{Path: q.Path, Form: q.Form, IsStored: true}
	if q.Optional {
		f.Present = has(q.Path)
	}
	if calc.IsArray(q.Path) {
		f.Array = func(c calc.Calc) (calc.Array, error) { return c.Array(q.Path) }
		return f
	}
	f.Text = func(c calc.Calc) (Text, error) {
		a, err := c.Array(q.Path)
		return Text{Content: calc.Bytes{Array: a.Array}, Inputs: a.Inputs}, err
	}
	return f
}

// IsPresent reports whether a calculation has the file. In a partial download, a file is
// present only if the data that it needs was downloaded.
func (f *File) IsPresent(c calc.Calc) (present bool, err error) {
	if f.Present != nil {
		if present, err := f.Present(c); !present || err != nil {
			return false, unlessAbsent(err)
		}
	}
	switch {
	case !c.Shard.IsPartial():
	case f.Array != nil:
		_, err = f.Array(c)
	default:
		_, err = f.Text(c)
	}
	return !calc.IsAbsent(err), unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if calc.IsAbsent(err) {
		return nil
	}
	return err
}
