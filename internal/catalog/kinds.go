package catalog

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/calc/loose"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/acts"
	"github.com/shardfs/shardfs/internal/views/arrays"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/internal/views/cells"
	"github.com/shardfs/shardfs/internal/views/features"
)

// A kind is one kind of source. Any of the functions that recognise it may be nil.
// They keep nothing of what they read, so open reads the source again.
type kind struct {
	name  string
	signs string // what such a source looks like, for the message when none is found
	// isFile and isFolder test the source itself, with no search below it.
	isFile   func(source.Path) (bool, error)
	isFolder func(*survey.Folder) (bool, error)
	// find searches a folder for sources of this kind, which may include the folder
	// itself. It may return a [*survey.UnreadError] together with them.
	find func(*survey.Folder) ([]*survey.Folder, error)
	// files returns the files of a folder that are worth testing with isFile.
	files func(*survey.Folder) []source.Path
	// isLastResort means that a folder is searched for this kind only if no other kind
	// was found in it.
	isLastResort bool
	open         func(c *Catalog, s Source, top *survey.Folder) (*tree.View, error)
}

// kinds are tried in order.
var kinds = []*kind{
	{
		name:     "calculations",
		signs:    "a calculation store: a folder with p1/ or p2/, or one tier, dataset or shard of it",
		isFolder: omol.Is,
		find:     omol.Find,
		open:     (*Catalog).addStore,
	},
	{
		name:  "activations",
		signs: "an activation cache: a folder with <model>/<dataset>/<distribution>/acts.npy, or one model's folder",
		find:  acts.Find,
		open:  (*Catalog).openActivations,
	},
	{
		// This comes before the HDF5 kinds, since its first bytes identify it. That
		// saves a remote source the requests that look for an HDF5 signature.
		name:         "calculations",
		signs:        "QH9 or nablaDFT: an SQLite file",
		isFile:       isDatabase,
		files:        databaseFiles,
		isLastResort: true,
		open:         (*Catalog).addDatabase,
	},
	{
		name:         "calculations",
		signs:        "OMol_CSH: an HDF5 file whose groups have coords, elements and fock",
		isFile:       isCSH,
		isFolder:     isZippedCSH,
		isLastResort: true,
		open:         (*Catalog).addCSH,
	},
	{
		name:   "features",
		signs:  "an scGPT feature cache: an HDF5 file with features, norm_mean, norm_var and cell_names",
		isFile: features.Is,
		open: func(c *Catalog, s Source, top *survey.Folder) (*tree.View, error) {
			return features.Open(c.Log, s.Name, top.Path, features.Options{TargetStd: c.opts.TargetStd, Batches: c.opts.Batches})
		},
	},
	{
		name:     "cells",
		signs:    "a Perturb-seq experiment: a folder with configs/replogle.yaml",
		isFolder: cells.Is,
		find:     findExperiments,
		open: func(c *Catalog, s Source, top *survey.Folder) (*tree.View, error) {
			return cells.Open(c.Log, s.Name, top.Path, cells.Options{AllRoles: c.opts.AllRoles, Epochs: c.opts.Epochs, Batches: c.opts.Batches})
		},
	},
	{
		name:     "arrays",
		signs:    "arrays: a Zarr array or group (zarr.json, .zarray or .zgroup), an HDF5 file, or a folder of them",
		isFile:   isHDF5,
		isFolder: func(f *survey.Folder) (bool, error) { return f.IsZarr(), nil },
		find:     findZarr,
		open:     (*Catalog).openArrays,
	},
	{
		name:         "calculations",
		signs:        "loose calculations: .npz files, or folders with a scalars.json, that have atomic_numbers and coords",
		isFile:       loose.IsFile,
		find:         loose.Find,
		isLastResort: true,
		open:         (*Catalog).addLoose,
	},
}

// Kinds returns the names of the kinds of source.
func Kinds() (names []string) {
	for _, k := range kinds {
		if !slices.Contains(names, k.name) {
			names = append(names, k.name)
		}
	}
	return names
}

// isHDF5 reports whether a file is HDF5. A damaged or unsupported one counts, and
// its view reports the problem.
func isHDF5(file source.Path) (bool, error) {
	_, _, err := hdf5.OpenRoot(file)
	if source.IsTemporary(err) {
		return false, err
	}
	return !errors.Is(err, hdf5.ErrNotHDF5), nil
}

// findZarr returns top as a folder of arrays, if it has any.
func findZarr(top *survey.Folder) ([]*survey.Folder, error) {
	if first, err := arrays.FirstZarr(top); first == nil {
		return nil, err
	}
	return []*survey.Folder{top}, nil
}

// findExperiments returns the Perturb-seq experiments below top. It finds none in a
// folder that has Zarr arrays, since that folder is a source itself.
func findExperiments(top *survey.Folder) (found []*survey.Folder, err error) {
	if first, _ := arrays.FirstZarr(top); first != nil { // findZarr reports the error
		return nil, nil
	}
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		if is, _ := cells.Is(f); is { // the search itself reports a configs/ that it cannot read
			found = append(found, f)
			return survey.Skip, nil
		}
		return survey.Descend, nil
	})
	return found, err
}

func (c *Catalog) arrayOptions() arrays.Options {
	return arrays.Options{Decoded: slices.Contains(c.opts.With, arrays.Decoded)}
}

// openArrays returns the arrays of a source, and their batches if any are asked for.
func (c *Catalog) openArrays(s Source, top *survey.Folder) (*tree.View, error) {
	served := c.arrayOptions()
	whole, err := arrays.Open(c.Log, s.Name, top, served)
	if err != nil || c.opts.Batches.Size == 0 {
		return whole, err
	}
	cut, err := batches.Open(c.Log, s.Name, top, c.opts.Batches, served)
	if err != nil {
		return nil, err
	}
	return tree.Join(whole, cut), nil
}
