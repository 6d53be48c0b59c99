package catalog

import (
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views/acts"
	"github.com/shardfs/shardfs/views/arrays"
	"github.com/shardfs/shardfs/views/batches"
	"github.com/shardfs/shardfs/views/cells"
	"github.com/shardfs/shardfs/views/features"
)

// A kind is one kind of source. Its open returns [tree.ErrUnrecognised] for
// what is not of the kind.
type kind struct {
	name  string
	signs string
	open  func(c *Catalog, name, path string) (*tree.View, error)
}

// kinds are tried in order.
var kinds = []kind{
	{
		name:  "calculations",
		signs: "a calculation store: a folder with p1/ or p2/, or one tier, dataset or shard of it",
		// Calculation sources merge, so their view is made when all are known.
		open: func(c *Catalog, _, path string) (*tree.View, error) { return nil, c.Store.Add(path) },
	},
	{
		name:  "activations",
		signs: "an activation cache: a folder with <model>/<dataset>/<distribution>/acts.npy",
		open:  func(c *Catalog, _, path string) (*tree.View, error) { return acts.Open(c.env, path) },
	},
	{
		name:  "features",
		signs: "an scGPT feature cache: an HDF5 file with features, norm_mean, norm_var and cell_names",
		open: func(c *Catalog, name, path string) (*tree.View, error) {
			return features.Open(c.env, name, path, features.Options{TargetStd: c.opts.TargetStd})
		},
	},
	{
		name:  "cells",
		signs: "a Perturb-seq experiment: a folder with configs/replogle.yaml",
		open: func(c *Catalog, name, path string) (*tree.View, error) {
			return cells.Open(c.env, name, path, cells.Options{AllRoles: c.opts.AllRoles, Epochs: c.opts.Epochs})
		},
	},
	{
		name:  "arrays",
		signs: "arrays: a Zarr array or group (zarr.json, .zarray or .zgroup), a folder of them, or an HDF5 file",
		open:  (*Catalog).openArrays,
	},
}

// openArrays returns the arrays of a source, and their batches if any are asked for.
func (c *Catalog) openArrays(name, path string) (*tree.View, error) {
	whole, err := arrays.Open(c.env, name, path)
	if err != nil || c.opts.Batches.Size == 0 {
		return whole, err
	}
	cut, err := batches.Open(c.env, name, path, c.opts.Batches)
	if err != nil {
		return nil, err
	}
	return tree.Join(whole, cut), nil
}
