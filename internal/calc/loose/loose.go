// Package loose reads calculations that are stored one by one: each is a .npz file,
// or a folder of .npy files with a scalars.json. An export is such a source.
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
	// Name is the name of the source, which its top dataset gets too.
	Name string
	// IsNamed is set if the user has chosen Name. A part of an export is then served
	// under that name, instead of at its place in the export.
	IsNamed bool
	// CheckWhole verifies every checksum that covers a file before any of the file is
	// used. It also makes Open fail if an export lacks any file of its calculations.
	CheckWhole bool
}

// A looseSource is one opened source of loose calculations.
type looseSource struct {
	Options
	*calc.Store
	// isExport is set if the source is served as an export. Its calculations then keep
	// the datasets that their scalars name, and may lack any file.
	isExport bool
	// ledgers caches ledgerAt by path, since a folder of links may lead into the same
	// export a million times.
	ledgers     map[string]exportPlace
	ledgersLock sync.Mutex
	layouts     rowwise.Layouts
}

// A Source is what [Open] has found.
type Source struct {
	// Tiers are the folders that it adds to each tier.
	Tiers map[string]calc.Folder
	// IsBareExport is set for a whole export that has neither a record nor checksum
	// lists, so that its files cannot be verified.
	IsBareExport bool
	// IsExport is set for an export, or a part of one.
	IsExport bool
}

// Open opens a folder that has been read, or a .npz file.
func Open(into *calc.Store, top *survey.Folder, opts Options) (s Source, err error) {
	info, err := top.Info()
	if err != nil {
		return s, err
	}
	src := &looseSource{Options: opts, Store: into, ledgers: make(map[string]exportPlace)}
	root := folder{
		dir: top.Path, tier: calc.Tiers[1], names: []string{src.Name}, lineage: []source.Info{info},
		isCalculation: !info.IsDir || !hasTiers(top) && isCalculationFolder(top),
	}
	if root.place, err = src.placeInExport(top, root.isCalculation); err != nil {
		return s, err
	}
	if src.CheckWhole && root.place.isInLedger() {
		if err := src.checkAll(root.place); err != nil {
			return s, err
		}
	}
	at := root.place.path
	src.isExport = at == "." || at != "" && !src.IsNamed
	if at == "." {
		if err := src.checkAllInTiers(top, root.place.ledger != nil); err != nil {
			return s, err
		}
		s.IsExport = true
		s.IsBareExport = root.place.ledger == nil
		s.Tiers, err = src.openTiers(top, root)
		return s, err
	}
	if !root.isCalculation {
		root.listed = top.Entries()
	} else if strings.Contains(at, "/") {
		at = path.Dir(at)
	}
	if src.isExport {
		names := calc.SplitPath(at)
		root.tier, root.names = names[0], names[1:]
	}
	return Source{IsExport: at != "", Tiers: map[string]calc.Folder{root.tier: src.toModel(root).Below(root.names...)}}, nil
}

// placeInExport decides whether a source is an export or a part of one, and returns
// its place there. It is one if it has tiers, if it is a tier, or if an export's
// record or checksum lists lie above its tier. Otherwise placeByDataset decides.
func (src *looseSource) placeInExport(top *survey.Folder, isCalculation bool) (found exportPlace, err error) {
	isWhole := !isCalculation && hasTiers(top) && !hasCalculationNamedAsTier(top)
	if isWhole {
		found, err = src.ledgerOf(top.Path, top.Entries())
	}
	if found.ledger == nil && err == nil {
		found, err = src.ledgerAround(top.Path)
	}
	switch {
	case found.ledger != nil || err != nil:
		return found, err
	case isWhole:
		return exportPlace{path: "."}, nil
	case src.IsNamed: // a named part is served under its name
		return exportPlace{}, nil
	case !isCalculation && slices.Contains(calc.Tiers, top.Name):
		return exportPlace{path: top.Name}, nil
	}
	return placeByDataset(top, isCalculation)
}

// placeByDataset finds the place of a part of an export that has neither a record
// nor lists. The sign is that its first calculation lies in folders named after its
// dataset. A user's own calculations may do so too, so those folders must also be in
// a tier, unless the calculation is from OMol25.
func placeByDataset(top *survey.Folder, isCalculation bool) (exportPlace, error) {
	at, first, err := firstCalculation(top, isCalculation)
	if isOutage(err) {
		return exportPlace{}, err
	}
	if first == nil || first.Text(calc.DatasetName.Name) == "" {
		return exportPlace{}, nil
	}
	tier, isInDataset := strings.CutSuffix(path.Dir(at.String()), path.Clean("/"+first.Text(calc.DatasetName.Name)))
	below, isInTier := strings.CutPrefix(top.String()+"/", tier+"/")
	switch {
	case !isInDataset || !isInTier:
	case slices.Contains(calc.Tiers, path.Base(tier)):
		return exportPlace{path: path.Join(path.Base(tier), below)}, nil
	case calc.HasOMol25Keys(first.Scalars):
		return exportPlace{path: path.Join(calc.Tiers[1], below)}, nil
	}
	return exportPlace{}, nil
}

func hasNPZSuffix(name string) bool { return strings.EqualFold(path.Ext(name), ".npz") }

func isNPZName(name string) bool { return hasNPZSuffix(name) && !isLitter(name) }

// isCalculationFolder reports whether f is one calculation. A folder of .npz files
// with a stray scalars.json is not.
func isCalculationFolder(f *survey.Folder) bool {
	return f.Has(calc.ScalarsName) && (f.Has(calc.AtomicNumbers) || !hasFile(f.Entries(), isNPZName))
}

// openTiers returns the p1 and p2 of top as tiers.
func (src *looseSource) openTiers(top *survey.Folder, root folder) (map[string]calc.Folder, error) {
	if err := src.checkListing(top.Path, root.place, top.Entries()); err != nil {
		return nil, err
	}
	tiers := make(map[string]calc.Folder)
	for _, entry := range top.Entries() {
		if !slices.Contains(calc.Tiers, entry.Name) {
			continue
		}
		tier, err := src.subfolder(root, entry)
		if err != nil {
			return nil, err
		}
		tier.tier, tier.names = entry.Name, nil
		tiers[entry.Name] = src.toModel(tier)
	}
	return tiers, nil
}

// Find returns the exports below top if they hold all its calculations. Otherwise it
// returns top, or nothing if there are no calculations.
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
	return []*survey.Folder{top}, nil // listing it will refuse any export inside
}

// IsFile reports whether a file is a calculation.
func IsFile(file source.Path) (bool, error) {
	if !hasNPZSuffix(file.Base()) {
		return false, nil
	}
	_, first, err := firstCalculation(survey.Start(file), true)
	return first != nil, err
}

// firstCalculation returns the first calculation in or below top, or nil. With isOne
// it tries only top itself. Anything with atoms or an id counts, so that its other
// problems are reported when it is read. If it finds none, it returns the first
// error that may have hidden one.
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
		found, err := (&calculation{looseSource: new(looseSource), at: candidate, isNPZ: isNPZ}).read()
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

// isCalculationFile reports whether a name is typical of a calculation's files. A
// folder with such a file but no scalars.json is an incomplete calculation.
func isCalculationFile(name string) bool {
	return slices.Contains([]string{calc.AtomicNumbers, calc.Coords, calc.Forces, calc.Spins[0].Fock, calc.Spins[0].Energies, calc.Spins[0].OccupiedOrbitals}, name)
}
