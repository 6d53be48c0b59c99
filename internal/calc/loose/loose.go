// Package loose reads calculations that lie in files of their own: each is a .npz
// file, or a folder of .npy files with a scalars.json. An export is such a source.
package loose

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// Options say how a source is read.
type Options struct {
	// Name is that of the source, and so of its top dataset.
	Name string
	// IsNamed says that the user has chosen it, which then also holds for a part of an export.
	IsNamed bool
	// CheckWhole has a file pass every checksum that covers it before any of it is used,
	// and refuses at once an export that lacks any file of its calculations.
	CheckWhole bool
}

// A tree is one source.
type tree struct {
	Options
	*calc.Store
	// isExport says that the calculations keep the datasets that their scalars name, and may lack any file.
	isExport bool
	// ledgers has the place of each folder that was looked at as the top of an export
	// around something, since a folder of links may lead there a million times.
	ledgers     map[string]place
	ledgersLock sync.Mutex
	layouts     rowwise.Layouts
}

// A Source is what [Open] has found.
type Source struct {
	// Tiers are the folders that it adds to each tier.
	Tiers map[string]calc.Folder
	// IsBareExport says that it is a whole export with neither a record nor lists, so
	// that nothing shows whether its files are as they were written.
	IsBareExport bool
}

// Open opens a folder that has been read, or a .npz file.
func Open(into *calc.Store, top *survey.Folder, opts Options) (s Source, err error) {
	info, err := top.Info()
	if err != nil {
		return s, err
	}
	t := &tree{Options: opts, Store: into, ledgers: make(map[string]place)}
	root := folder{
		dir: top.Path, tier: calc.Tiers[1], names: []string{t.Name}, lineage: []source.Info{info},
		isCalculation: !info.IsDir || !hasTiers(top) && isCalculationFolder(top),
	}
	if root.ledger, err = t.placeInExport(top, root.isCalculation); err != nil {
		return s, err
	}
	if t.CheckWhole && root.ledger.isVouchedFor() {
		if err := t.checkAll(root.ledger); err != nil {
			return s, err
		}
	}
	at := root.ledger.path
	t.isExport = at == "." || at != "" && !t.IsNamed
	if at == "." {
		s.IsBareExport = root.ledger.ledger == nil
		s.Tiers, err = t.openTiers(top, root)
		return s, err
	}
	if !root.isCalculation {
		root.listed = top.Entries()
	} else if strings.Contains(at, "/") {
		at = path.Dir(at)
	}
	if names := calc.SplitPath(at); t.isExport {
		root.tier, root.names = names[0], names[1:]
	}
	return Source{Tiers: map[string]calc.Folder{root.tier: t.served(root).Below(root.names...)}}, nil
}

// placeInExport is the one test of whether a source is an export, or a part of one. It is
// if it has tiers or is one, or if export's marks are above its tier.
func (t *tree) placeInExport(top *survey.Folder, isCalculation bool) (found place, err error) {
	isWhole := !isCalculation && hasTiers(top) && !hasCalculationNamedAsTier(top)
	if isWhole {
		found, err = t.ledgerOf(top.Path, top.Entries())
	}
	if found.ledger == nil && err == nil {
		found, err = t.ledgerAround(top.Path)
	}
	switch {
	case found.ledger != nil || err != nil:
		return found, err
	case isWhole:
		return place{path: "."}, t.checkAllInTiers(top)
	case t.IsNamed: // a part does not keep its place then
		return place{}, nil
	case !isCalculation && slices.Contains(calc.Tiers, top.Name):
		return place{path: top.Name}, nil
	}
	return placeByDataset(top, isCalculation)
}

// placeByDataset places a part of an export that has no marks. Its first calculation lies in
// folders that are named after its dataset. So may a user's own, so those folders must be
// in a tier, unless the calculation is of OMol25.
func placeByDataset(top *survey.Folder, isCalculation bool) (place, error) {
	at, first, err := firstCalculation(top, isCalculation)
	if isOutage(err) {
		return place{}, err
	}
	if first == nil || first.Text(calc.DatasetName.Name) == "" {
		return place{}, nil
	}
	tier, isInDataset := strings.CutSuffix(path.Dir(at.String()), path.Clean("/"+first.Text(calc.DatasetName.Name)))
	below, isInTier := strings.CutPrefix(top.String()+"/", tier+"/")
	switch {
	case !isInDataset || !isInTier:
	case slices.Contains(calc.Tiers, path.Base(tier)):
		return place{path: path.Join(path.Base(tier), below)}, nil
	case calc.AreOfOMol25(first.Scalars):
		return place{path: path.Join(calc.Tiers[1], below)}, nil
	}
	return place{}, nil
}

func hasNPZSuffix(name string) bool { return strings.EqualFold(path.Ext(name), ".npz") }

func isNPZName(name string) bool { return hasNPZSuffix(name) && !isLitter(name) }

// isCalculationFolder does not take a dataset of .npz files for one calculation because
// a scalars.json has strayed into it.
func isCalculationFolder(f *survey.Folder) bool {
	return f.Has(calc.ScalarsName) && (f.Has(calc.AtomicNumbers) || !hasFile(f.Entries(), isNPZName))
}

// openTiers returns the p1 and p2 of top as tiers.
func (t *tree) openTiers(top *survey.Folder, root folder) (map[string]calc.Folder, error) {
	if err := t.checkListing(top.Path, root.ledger, top.Entries()); err != nil {
		return nil, err
	}
	tiers := make(map[string]calc.Folder)
	for _, entry := range top.Entries() {
		if !slices.Contains(calc.Tiers, entry.Name) {
			continue
		}
		tier, err := t.subfolder(root, entry)
		if err != nil {
			return nil, err
		}
		tier.tier, tier.names = entry.Name, nil
		tiers[entry.Name] = t.served(tier)
	}
	return tiers, nil
}

// Find returns the exports below top if all calculations are in those, and otherwise top if it has any.
func Find(top *survey.Folder) (exports []*survey.Folder, err error) {
	if _, first, err := firstCalculation(top, isCalculationFolder(top)); first == nil {
		return nil, err
	}
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		isExport, err := holdsTiers(f)
		if isExport {
			f.MarkRecognised()
			exports = append(exports, f)
		}
		if isExport || isCalculationFolder(f) {
			return survey.Skip, err
		}
		return survey.Descend, err
	})
	if isOutage(err) {
		return nil, err
	}
	if exports != nil {
		if _, other, err := firstCalculation(top, false); other == nil && err == nil {
			return exports, nil
		}
	}
	return []*survey.Folder{top}, nil // whose listing refuses an export in it
}

// IsFile reports whether a file is a calculation.
func IsFile(file source.Path) (bool, error) {
	if !hasNPZSuffix(file.Base()) {
		return false, nil
	}
	_, first, err := firstCalculation(survey.Start(file), true)
	return first != nil, err
}

// firstCalculation returns one in or below top, or nil. It takes anything for one that
// has atoms or an id, so that what else it lacks is reported when it is read. If it finds
// none, it returns the damage that may have hidden one.
func firstCalculation(top *survey.Folder, isOne bool) (at source.Path, first *rowwise.Record, err error) {
	tries := 64
	var damage error
	defer func() {
		if first == nil {
			err = cmp.Or(err, damage)
		}
	}()
	try := func(candidate source.Path, isNPZ bool) (survey.Step, error) {
		tries--
		found, err := (&calculation{tree: new(tree), at: candidate, isNPZ: isNPZ}).read()
		isCalculation := found != nil && (found.Scalar(calc.CalcID.Name) != "" || slices.ContainsFunc(found.Files, func(f rowwise.File) bool {
			return f.Path == calc.AtomicNumbers || f.Path == calc.Coords
		}))
		damage = cmp.Or(damage, err)
		switch {
		case source.IsTemporary(err):
			return survey.Stop, err
		case isCalculation:
			at, first = candidate, found
			return survey.Stop, nil
		case tries == 0:
			return survey.Stop, nil
		}
		return survey.Descend, nil
	}
	if isOne {
		info, err := top.Info()
		if err == nil {
			_, err = try(top.Path, !info.IsDir)
		}
		return at, first, err
	}
	err = top.Search(func(f *survey.Folder) (survey.Step, error) {
		if isCalculationFolder(f) || f.Has(calc.AtomicNumbers) {
			return try(f.Path, false)
		}
		inFolder := 8
		for _, e := range f.Entries() {
			if e.IsDir || !isNPZName(e.Name) {
				continue
			}
			inFolder--
			if step, err := try(f.Join(e.Name), true); step == survey.Stop || inFolder == 0 {
				return step, err
			}
		}
		return survey.Descend, nil
	})
	return at, first, err
}

func hasFile(entries []source.Entry, matches func(name string) bool) bool {
	return slices.ContainsFunc(entries, func(e source.Entry) bool { return !e.IsDir && matches(e.Name) })
}

// isTelltale reports whether a folder with this file is meant to be a calculation.
func isTelltale(name string) bool {
	return slices.Contains([]string{calc.AtomicNumbers, calc.Coords, calc.Forces, calc.Spins[0].Fock, calc.Spins[0].Energies, calc.Spins[0].OccupiedOrbitals}, name)
}
