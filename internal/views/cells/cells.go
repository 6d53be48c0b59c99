// Package cells serves a Perturb-seq experiment as tokens, grouped by the role
// of each cell, and writes the manifest that fixes those roles.
//
// The roles that are held out for testing are sealed: unless they are asked
// for, their cells never enter the tree, so nothing that walks it can reveal
// them.
package cells

import (
	"fmt"
	"path"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
)

// Options shape the view. The fields tagged shapes:"no" choose which files exist,
// but change no file's content. Any other field goes into the inputs of every file.
type Options struct {
	// AllRoles adds the sealed roles.
	AllRoles bool `shapes:"no"`
	// Epochs is the number of epochs that get masking seeds.
	Epochs int `shapes:"no"`
	// Batches has a Size of 0 if no batches are wanted.
	Batches batches.Options `shapes:"no"`
}

// An experiment is an open source.
type experiment struct {
	Options
	log         *omission.Log
	cache       *cache.Cache
	inputs      source.Inputs
	rawSize     int64
	genes       []string
	maskingSeed seed
	tokens      *tokenSource
	byRole      [roleCount][]cell // of the roles that are served
}

// Open returns /cells/<name> for the experiment at path, and the batches of each role.
// It refuses one whose config, manifest and raw files disagree.
func Open(log *omission.Log, name string, path source.Path, opts Options) (*tree.View, error) {
	e := &experiment{Options: opts, log: log, cache: path.Cache()}
	if err := e.load(path); err != nil {
		return nil, err
	}
	top := "cells/" + name
	view := &tree.View{
		Grafts:    []tree.Graft{{Path: top, Node: e.folder()}},
		Summarise: func() ([]tree.Summary, error) { return e.summarise(top), nil },
	}
	for r, cells := range e.byRole {
		if len(cells) == 0 {
			continue
		}
		table := batches.Table{Name: name + "/" + role(r).String(), Source: path, Members: e.members(cells), Inputs: e.inputs}
		cut, err := batches.OfArrays(log, table, opts.Batches)
		if err != nil {
			return nil, err
		}
		view = tree.Join(view, cut)
	}
	return view, nil
}

// Is reports whether a folder that has been read is an experiment. Either a config
// or a manifest is enough, and only their names are checked. An experiment that has
// lost its config must be refused: served as arrays, it would reveal its sealed
// roles.
func Is(f *survey.Folder) (bool, error) {
	for _, file := range []string{configFile, manifestFile} {
		folder := f.Subfolder(path.Dir(file))
		if folder == nil {
			continue
		}
		if err := folder.Read(); err != nil {
			return false, &survey.UnreadError{Cause: err}
		}
		if slices.ContainsFunc(folder.Entries(), func(e source.Entry) bool { return e.Name == path.Base(file) }) {
			return true, nil
		}
	}
	return false, nil
}

func (e *experiment) load(path source.Path) error {
	c, err := readConfig(path)
	if err != nil {
		return err
	}
	if e.Epochs > 0 {
		if e.maskingSeed, err = c.seed(); err != nil {
			return err
		}
	}
	m, err := readManifest(path, c)
	if err != nil {
		return err
	}
	split, err := m.split()
	if err != nil {
		return err
	}
	if m.edited(split) {
		cause := fmt.Errorf("%s: the split does not fit its sha256, so cells that were sealed may be admitted now. Restore it, or run `shardfs prepare --force`", m.path)
		if err := e.log.LeaveOut("this check", omission.Unmet(cause)); err != nil {
			return err
		}
	}
	screens, err := openScreens(c)
	if err != nil {
		return err
	}
	e.inputs, e.genes = c.inputs.And(m.inputs, source.Shape(e.Options)), m.Genes.IDs
	e.tokens = newTokenSource(e.cache, c, len(e.genes))
	for _, s := range screens {
		if err := s.selectGenes(e.genes); err != nil {
			return err
		}
		s.assignRoles(split, c)
		e.add(s)
	}
	if e.AllRoles {
		return m.checkRoles(&e.byRole)
	}
	return m.checkAdmitted(&e.byRole)
}

// add is the one place that decides which cells are served.
func (e *experiment) add(s *screen) {
	e.inputs, e.rawSize = e.inputs.And(s.Inputs()), e.rawSize+s.Size
	for row, r := range s.roles {
		if r.admitted() || e.AllRoles && r != excluded {
			e.byRole[r] = append(e.byRole[r], cell{s, row})
		}
	}
}

func (e *experiment) folder() *tree.Folder {
	folder := tree.NewFolder(e.inputs.SourceTime())
	folder.Version = e.inputs.Portable()
	folder.Add("genes.npy", e.file(array.Text([]int64{int64(len(e.genes))}, func(i int64) string { return e.genes[i] })))
	for r, cells := range e.byRole {
		if len(cells) > 0 {
			folder.Add(role(r).String(), e.roleFolder(cells))
		}
	}
	return folder
}

func (e *experiment) summarise(top string) []tree.Summary {
	cellSize := 0
	for _, field := range tokenFields {
		cellSize += e.tokens.width * field.dtype.Size
	}
	summaries := []tree.Summary{{Path: top, Facts: []tree.Fact{
		{Name: "genes", Value: len(e.genes)},
		{Name: "max_tokens", Value: e.tokens.width},
		{Name: "packed_bytes", Value: tree.Size(e.rawSize)},
	}}}
	for r, cells := range e.byRole {
		if len(cells) > 0 {
			summaries = append(summaries, tree.Summary{Path: top + "/" + role(r).String(), Facts: []tree.Fact{
				{Name: "cells", Value: len(cells)},
				{Name: "unpacked_bytes", Value: tree.Size(len(cells) * cellSize)},
			}})
		}
	}
	return summaries
}
