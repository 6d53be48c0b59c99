// Package features serves an scGPT feature cache: an HDF5 file of features for
// each gene of each cell, with the statistics that normalise them.
package features

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/hdf5"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/arrays"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

// Options shape the view.
type Options struct {
	// TargetStd multiplies the features once they have unit variance.
	TargetStd float64
	// Batches has a Size of 0 if no batches are wanted.
	Batches batches.Options `shapes:"no"`
}

// A featureCache is an open source.
type featureCache struct {
	log   *omission.Log
	cache *cache.Cache
	path  string
	// stored is the inputs of the files that are served unchanged. scaled is the
	// inputs of the features, which also depend on the options.
	stored, scaled source.Inputs
	features       *normalised
	cellNames      func() ([]string, error)
}

// Open returns /features/<name> for the feature cache at path, and its batches.
func Open(log *omission.Log, name string, path source.Path, opts Options) (*tree.View, error) {
	root, info, err := hdf5.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	c := &featureCache{log: log, cache: path.Cache(), path: path.String(), stored: info.Inputs()}
	// Shape ignores zero fields, so "scaled" makes a TargetStd of 0 count too.
	c.scaled = c.stored.And(source.Shape("scaled", opts))
	if c.features, err = openNormalised(c.cache, root, float32(opts.TargetStd)); err != nil {
		return nil, err
	}
	shape := c.features.Shape()
	names, err := root.DatasetAt("cell_names", 1)
	if err != nil {
		return nil, err
	}
	if !names.IsText() || names.Shape()[0] > shape[0] {
		return nil, names.Errorf("has %d elements of type %s, where the names of %d cells are expected", names.Shape()[0], names.Type(), shape[0])
	}
	c.cellNames = parallel.Once(names.Strings)

	top := "features/" + name
	summary := tree.Summary{Path: top, Facts: []tree.Fact{
		{Name: "cells", Value: shape[0]},
		{Name: "genes", Value: shape[1]},
		{Name: "dimensions", Value: shape[2]},
		{Name: "packed_bytes", Value: tree.Size(info.Size)},
		{Name: "unpacked_bytes", Value: tree.Size(npy.NewFile(c.features).Size())},
	}}
	cut, err := batches.OfArrays(log, batches.Table{Name: name, Source: path, Members: c.members(), Inputs: c.stored}, opts.Batches)
	if err != nil {
		return nil, err
	}
	return tree.Join(&tree.View{
		Grafts:    []tree.Graft{{Path: top, Node: c.folder()}},
		Summarise: func() ([]tree.Summary, error) { return []tree.Summary{summary}, nil },
	}, cut), nil
}

// members returns the arrays of a batch. If there are fewer names than cells, the
// remaining cells get an empty name.
func (c *featureCache) members() []arrays.Member {
	shape := c.features.Shape()[:1]
	return []arrays.Member{
		batches.MemberOf("features", c.features, c.scaled),
		{Name: "cell_names", Shape: shape, Open: func() (npy.Array, source.Inputs, error) {
			names, err := c.cellNames()
			if err != nil {
				return nil, c.stored, err
			}
			return array.Text(shape, func(i int64) string {
				if i >= int64(len(names)) {
					return ""
				}
				return names[i]
			}), c.stored, nil
		}},
	}
}

// Is reports whether the file at path is a feature cache.
func Is(path source.Path) (bool, error) {
	root, _, err := hdf5.OpenRoot(path)
	if errors.Is(err, hdf5.ErrNotHDF5) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	names, err := root.Names()
	lacking := func(name string) bool { return !slices.Contains(names, name) }
	return !slices.ContainsFunc([]string{"features", "norm_mean", "norm_var", "cell_names"}, lacking), err
}

func (c *featureCache) file(a npy.Array) views.File { return tree.ArrayFile(c.cache, a, c.stored) }

func (c *featureCache) folder() *tree.Folder {
	folder := tree.NewFolder(c.stored.SourceTime())
	folder.Version = c.scaled.Portable()
	folder.Add("cells", tree.Lazy(c.stored.SourceTime(), c.cells))
	folder.Add("features.npy", tree.ArrayFile(c.cache, c.features, c.scaled))
	folder.AddFile("cell_names.npy", func() (views.File, error) {
		names, err := c.cellNames()
		if err != nil {
			return nil, err
		}
		return c.file(array.Text([]int64{int64(len(names))}, func(i int64) string { return names[i] })), nil
	})
	width := c.features.Shape()[2:]
	folder.Add("norm_mean.npy", c.file(array.Of(array.Float32, width, c.features.mean)))
	folder.Add("norm_var.npy", c.file(array.Of(array.Float32, width, c.features.variance)))
	return folder
}

// cells returns the folder with a file for each cell. A repeated name is listed
// once, at its first position, and gives the last row that has it.
func (c *featureCache) cells() (views.Dir, error) {
	ids, err := c.cellNames()
	if err != nil {
		return nil, err
	}
	var (
		names     tree.RowNames
		rows      []int
		positions = make(map[string]int, len(ids))
	)
	for row, id := range ids {
		if i, repeated := positions[id]; repeated {
			rows[i] = row
			continue
		}
		positions[id], rows = len(rows), append(rows, row)
		if !names.Add(id, row) {
			c.log.Warn("two cells have one file name; the later gets ~ and its row", "source", c.path, "cell", id)
		}
	}
	return names.Series(c.stored.SourceTime(), ".npy", func(i int) (views.Node, error) {
		return tree.ArrayFile(c.cache, c.features.cell(int64(rows[i])), c.scaled), nil
	}), nil
}
