// Package exported reads the calculations in a folder that `shardfs export` wrote,
// as files or as npz, and turns them back into what a store holds.
//
// It refuses whatever a packed store would not serve again as the same files.
package exported

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/job/pack"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A Folder is an export, or a tier, dataset or calculation of one.
type Folder struct {
	root source.Path
	log  *omission.Log
	// tiers are the folders of the tiers. Without any, loose has all calculations.
	tiers map[string]source.Path
	loose []location
	sums  listedSums

	layouts   sync.Map // of *layout, by attributes and types
	templates pack.Templates
	leftOut   sync.Map // names of files that are not packed
}

// Open returns the export at root, or false if root looks like anything else.
func Open(root source.Path, log *omission.Log) (*Folder, bool, error) {
	f := &Folder{root: root, log: log, tiers: make(map[string]source.Path)}
	info, err := root.Stat()
	if err != nil {
		return nil, false, err
	}
	if !info.IsDir {
		name, isNPZ := strings.CutSuffix(root.Base(), npzSuffix)
		if !isNPZ {
			return nil, false, nil
		}
		f.loose = []location{{path: root, isNPZ: true, name: name}}
		return f, true, f.placeLoose()
	}
	if is, err := f.recognise(); !is || err != nil {
		return nil, false, err
	}
	if len(f.tiers) > 0 {
		return f, true, nil
	}
	if f.loose, err = f.walk(root, "", 0); err != nil {
		return nil, true, err
	}
	return f, true, f.placeLoose()
}

// placeLoose finds out where calculations belong that are not below a tier's
// folder. As with a part of a store, their content says so.
func (f *Folder) placeLoose() error {
	return parallel.For(len(f.loose), parallel.IO, func(i int) error {
		at := &f.loose[i]
		c, err := f.read(*at)
		if err != nil {
			return err
		}
		var names []string
		for name := range strings.SplitSeq(path.Clean("/" + c.scalars.dataset)[1:], "/") {
			names = append(names, filename.Of(cmp.Or(name, f.root.Base())))
		}
		at.dataset = path.Join(names...)
		at.hasMatrices = c.scalars.hasOrbitals || slices.ContainsFunc([]string{"eps_a.npy", "fock_a.npy"}, c.files.has)
		return nil
	})
}

// Tiers returns the tiers that the export has, lowest first.
func (f *Folder) Tiers() []string {
	switch {
	case len(f.tiers) > 0:
		return slices.Sorted(maps.Keys(f.tiers))
	case slices.ContainsFunc(f.loose, func(at location) bool { return at.hasMatrices }):
		return omol.Tiers[1:]
	default:
		return omol.Tiers[:1]
	}
}

// Datasets returns the calculations of a tier.
func (f *Folder) Datasets(tier string) (datasets []*pack.Dataset, err error) {
	if !slices.Contains(f.Tiers(), tier) {
		return nil, fmt.Errorf("%s has no tier %s, only %s", f.root, tier, f.Tiers()[0])
	}
	if cause := f.checkWhole(tier); cause != nil {
		if err := f.log.LeaveOut("this check", cause); err != nil {
			return nil, err
		}
	}
	all := f.loose
	if dir, ok := f.tiers[tier]; ok {
		if all, err = f.walk(dir, "", 0); err != nil {
			return nil, err
		}
	}
	byDataset := make(map[string][]location)
	for _, at := range all {
		at.hasMatrices = tier != omol.Tiers[0]
		byDataset[at.dataset] = append(byDataset[at.dataset], at)
	}
	for _, name := range slices.Sorted(maps.Keys(byDataset)) {
		members := byDataset[name]
		slices.SortStableFunc(members, func(a, b location) int { return cmp.Compare(a.name, b.name) })
		for i := 1; i < len(members); i++ {
			if members[i].name == members[i-1].name {
				return nil, fmt.Errorf("%s and %s are the same calculation; keep one of them", members[i-1].path, members[i].path)
			}
		}
		datasets = append(datasets, &pack.Dataset{
			Path: name, Source: f.root.String(), Len: len(members), Unordered: true,
			Open: func(i int) (*pack.Calculation, error) { return f.open(members[i]) },
		})
	}
	return datasets, nil
}
