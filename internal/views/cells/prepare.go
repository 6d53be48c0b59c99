package cells

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/source"
)

// PrepareOptions are the options of [Prepare].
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
// its raw files. The experiment must be a local folder.
func Prepare(path source.Path, opts PrepareOptions) (Prepared, error) {
	if info, err := path.Stat(); err == nil && !info.IsDir {
		return Prepared{}, fmt.Errorf("%s is not an experiment that a manifest can be written into: it is a file, and a zip file must be unpacked first", path)
	}
	if _, err := path.Join(configFile).Stat(); errors.Is(err, fs.ErrNotExist) {
		return Prepared{}, fmt.Errorf("%s is not an experiment: it has no %s", path, configFile)
	}
	result := Prepared{Path: path.Join(manifestFile).String()}
	if _, err := os.Lstat(result.Path); err == nil && !opts.Force {
		return Prepared{}, errManifestExists(result.Path)
	}
	p, err := readPlan(path)
	if err != nil {
		return Prepared{}, err
	}
	screens, err := openScreens(p.config)
	if err != nil {
		return Prepared{}, err
	}
	targets := eligibleTargets(screens, p.minCells)
	split := newSplit(targets, p.seed, p.fractions)
	for _, s := range screens {
		s.assignRoles(split, p.config)
	}
	fit := fitter{cache: path.Cache(), librarySize: p.librarySize, namesAllCells: opts.AllRoles}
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

func readPlan(experiment source.Path) (*plan, error) {
	c, err := readConfig(experiment)
	if err != nil {
		return nil, err
	}
	p, s := &plan{config: c}, c.settings()
	p.seed, s.err = c.seed()
	p.minCells = s.integer(c.root.Get("data", "min_condition_cells"), 0, math.MaxInt32)
	p.geneCount = s.integer(c.root.Get("data", "hvg_count"), 1, math.MaxInt32)
	list := c.root.Get("split", "fractions")
	items := list.Items()
	s.expect(list, len(items) == parts, "a list of three numbers: train, validation and test")
	if s.err != nil {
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

// writeManifest writes the manifest atomically.
func writeManifest(path string, text []byte, replace bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	err := atomicfile.Write(path, atomicfile.Options{Mode: 0o666, Sync: true, KeepExisting: !replace}, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		return errManifestExists(path)
	}
	return err
}
