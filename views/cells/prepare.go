package cells

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

// PrepareOptions steer [Prepare].
type PrepareOptions struct {
	// Force replaces a manifest that exists.
	Force bool
	// AllRoles lets an error name a cell that is not admitted.
	AllRoles bool
}

// Prepared describes a new manifest.
type Prepared struct {
	Path                     string
	Targets, Genes, FitCells int
}

// Prepare writes the manifest of the experiment at path, from its config and
// its raw files. It shows a progress bar on a terminal.
func Prepare(env *source.Env, path string, opts PrepareOptions) (Prepared, error) {
	if err := recognise(env, path); errors.Is(err, tree.ErrUnrecognised) {
		return Prepared{}, fmt.Errorf("%s is not an experiment: it has no %s", path, configFile)
	}
	result := Prepared{Path: filepath.Join(path, manifestFile)}
	if _, err := os.Lstat(result.Path); err == nil && !opts.Force {
		return Prepared{}, errManifestExists(result.Path)
	}
	p, err := readPlan(env, path)
	if err != nil {
		return Prepared{}, err
	}
	screens, err := openScreens(env, p.config)
	if err != nil {
		return Prepared{}, err
	}
	targets := eligibleTargets(screens, p.minCells)
	split := newSplit(targets, p.seed, p.fractions)
	for _, s := range screens {
		s.assignRoles(split, p.config)
	}
	fit := fitter{cache: env.Cache, librarySize: p.librarySize, namesAllCells: opts.AllRoles}
	genes, fitCells, err := fit.variableGenes(screens, p.geneCount)
	if err != nil {
		return Prepared{}, err
	}
	result.Targets, result.Genes, result.FitCells = len(targets), len(genes), fitCells
	text := manifestText(p.config, split.record(p.spelledFractions), screens, genes, fitCells)
	return result, writeManifest(result.Path, text, opts.Force)
}

// A plan is a config with the settings that only a new manifest needs.
type plan struct {
	*config
	seed                seed
	fractions           [parts]float64
	spelledFractions    []any
	minCells, geneCount int
}

func readPlan(env *source.Env, experiment string) (*plan, error) {
	c, err := readConfig(env, experiment)
	if err != nil {
		return nil, err
	}
	p, s := &plan{config: c}, c.settings()
	p.seed, s.err = c.seed()
	p.minCells = s.integer(c.root.Get("data", "min_condition_cells"), 0, math.MaxInt32)
	p.geneCount = s.integer(c.root.Get("data", "hvg_count"), 1, math.MaxInt32)
	list := c.root.Get("split", "fractions")
	items := list.Items()
	if s.expect(list, len(items) == parts, "a list of three numbers: train, validation and test"); s.err != nil {
		return nil, s.err
	}
	for part, item := range items {
		p.fractions[part] = s.number(item, 0, 1)
		if _, isFloat := item.Scalar().(float64); isFloat {
			p.spelledFractions = append(p.spelledFractions, p.fractions[part])
		} else {
			p.spelledFractions = append(p.spelledFractions, int(p.fractions[part]))
		}
	}
	return p, s.err
}

// commonGenes returns the sorted ids of the genes that every screen has.
func commonGenes(screens []*screen) []string {
	var common []string
	for i, s := range screens {
		genes := slices.Compact(slices.Sorted(slices.Values(s.genes)))
		if i > 0 {
			genes = slices.DeleteFunc(genes, func(id string) bool {
				_, found := slices.BinarySearch(common, id)
				return !found
			})
		}
		common = genes
	}
	return common
}

func errManifestExists(path string) error {
	return fmt.Errorf("%s exists, and fixes which cells are held out; --force replaces it", path)
}

// writeManifest makes the whole manifest appear at once, or nothing.
func writeManifest(path string, text []byte, replace bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	// Not os.CreateTemp, whose mode would hide the manifest from the user's group.
	temp, err := os.OpenFile(path+"."+rand.Text()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // it is gone already after a rename
	_, err = temp.Write(text)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if !replace {
		// Unlike a rename, a link fails if another run got there first. Where the
		// filesystem has no links, the check at the start has to do.
		if err := os.Link(temp.Name(), path); errors.Is(err, fs.ErrExist) {
			return errManifestExists(path)
		} else if err == nil {
			return nil
		}
	}
	return os.Rename(temp.Name(), path)
}
